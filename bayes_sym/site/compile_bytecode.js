// Compiles the Python files in zip archives with Pyodide's own interpreter, whose bytecode the host's cannot write.
// Usage: node compile_bytecode.js SOURCE_ZIP TARGET_ZIP [SOURCE_ZIP TARGET_ZIP]...

import { readFileSync, writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const COMPILE_ARCHIVE = `
import gc, marshal, zipfile
from importlib.util import MAGIC_NUMBER

gc.disable()
with zipfile.ZipFile("/source.zip") as source, zipfile.ZipFile("/target.zip", "w") as target:
    for name in source.namelist():
        content = source.read(name)
        if name.endswith(".py"):
            code = compile(content, name, "exec", dont_inherit=True, optimize=2)
            name, content = name + "c", MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
        target.writestr(zipfile.ZipInfo(name), content)
`;

// Without the columns of each instruction, the bytecode is smaller.
const pyodide = await loadPyodide({ env: { PYTHONNODEBUGRANGES: "1" } });
const paths = process.argv.slice(2);
for (let index = 0; index < paths.length; index += 2) {
  pyodide.FS.writeFile("/source.zip", readFileSync(paths[index]));
  pyodide.runPython(COMPILE_ARCHIVE);
  writeFileSync(paths[index + 1], pyodide.FS.readFile("/target.zip"));
}

// Downloads and starts Python, inside the Web Worker.

/** @import { Payloads } from "./types.js" */

import createPyodideModule from "../vendor/pyodide.asm.js";
import { loadPyodide } from "../vendor/pyodide.js";

const ASSETS_URL = new URL("..", import.meta.url).href;

/** Deeper recursion overflows the browser's stack, which ends the interpreter instead of raising RecursionError. */
const RECURSION_LIMIT = 250;

/**
 * Starts to download and decompress every payload, and returns their contents by name.
 * @param {Payloads} payloads
 * @param {(fraction: number) => void} reportProgress
 */
function downloadPayloads(payloads, reportProgress) {
  const totalBytes = Object.values(payloads).reduce((sum, { size }) => sum + size, 0);
  let receivedBytes = 0;

  /** @param {string} file */
  async function downloadFile(file) {
    const response = await fetch(ASSETS_URL + file);
    if (!response.ok || !response.body) throw new Error(`${file} gave the HTTP status ${response.status}`);
    const counter = new TransformStream({
      transform(chunk, controller) {
        receivedBytes += chunk.length;
        reportProgress(receivedBytes / totalBytes);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(counter).pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  }

  return Object.fromEntries(Object.entries(payloads).map(([name, { file }]) => [name, downloadFile(file)]));
}

/**
 * Replaces `fetch` by one that serves only Pyodide's two files, from memory. So the host needs no media type for
 * WebAssembly, and the worker can reach no other host.
 * @param {ArrayBuffer} interpreter
 * @param {ArrayBuffer} stdlib
 */
function serveFromMemory(interpreter, stdlib) {
  const responses = new Map([
    [`${ASSETS_URL}pyodide.asm.wasm`, new Response(interpreter, { headers: { "Content-Type": "application/wasm" } })],
    [`${ASSETS_URL}python_stdlib.zip`, new Response(stdlib)],
  ]);
  globalThis.fetch = async (url) => responses.get(String(url)) ?? Response.error();
}

/**
 * Returns Python's `handle_request`, and the seconds that importing it took, which measure the device's speed.
 * @param {Payloads} payloads
 * @param {(fraction: number) => void} reportProgress
 */
export async function startPython(payloads, reportProgress) {
  const files = downloadPayloads(payloads, reportProgress);
  serveFromMemory(await files.interpreter, await files.stdlib);
  const pyodide = await loadPyodide({
    indexURL: ASSETS_URL,
    createPyodideModule,
    lockFileContents: await files.lockFile.then((bytes) => new TextDecoder().decode(bytes)),
    packageBaseUrl: ASSETS_URL,
  });
  // Compiled modules and data files must be in the file system; pure libraries are imported from their archive.
  for (const name of ["wheels", "package"])
    pyodide.unpackArchive(await files[name], "zip", { extractDir: "/unpacked" });
  pyodide.FS.writeFile("/libraries.zip", new Uint8Array(await files.libraries));
  const startTime = performance.now();
  /** @type {(method: string, json: string, timeoutScale: number) => string} */
  const handleRequest = pyodide.runPython(`
    import gc, sys
    sys.path[:0] = ["/unpacked", "/libraries.zip"]
    gc.disable()
    from bayes_sym.site.browser.dispatch import handle_request
    gc.freeze()
    gc.enable()
    sys.setrecursionlimit(${RECURSION_LIMIT})
    handle_request
  `);
  return { handleRequest, importSeconds: (performance.now() - startTime) / 1000 };
}

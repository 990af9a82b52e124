"""The package's import graph is acyclic and visible to static analysis."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import bayes_sym

PACKAGE_DIRECTORY = Path(bayes_sym.__file__).parent


@pytest.fixture(scope="module")
def sources():
    return {
        ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }


def find_imports(source, module_names):
    """Yield the modules that `source` imports, including inside functions and under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"relative import at line {node.lineno}"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in module_names else node.module


def assert_acyclic(sources):
    modules = {name.removesuffix(".__init__"): source for name, source in sources.items()}
    TopologicalSorter({name: set(find_imports(source, modules)) - {name} for name, source in modules.items()}).prepare()


def test_no_import_cycles(sources):
    assert_acyclic(sources)


@pytest.mark.parametrize(
    "source", ["import p.a", "from p import a", "def f():\n from p.a import x", "if TYPE_CHECKING:\n from p.a import X"]
)
def test_import_cycle_is_detected(source):
    with pytest.raises(CycleError):
        assert_acyclic({"p.a": "from p.b import y", "p.b": source})


def test_only_the_command_loader_imports_by_string(sources):
    dynamic_importers = {
        name for name, source in sources.items() if "import_module" in source or "__import__" in source
    }
    assert dynamic_importers == {"bayes_sym.cli.__init__"}


def test_plain_derivation_does_not_import_specialized_modules():
    script = (
        "import sys, bayes_sym.api.problem, bayes_sym.api.variant_sheets\n"
        "str(bayes_sym.api.problem.Problem('t ~ Beta(a, b); x ~ Binomial(n, t)').solve().steps)\n"
        "print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    imported = {name.removeprefix("bayes_sym.") for name in output.split()}
    assert "decision.quantities" in imported
    assert not imported & {"decision.optimality.minimax", "models.observation_schemes.censoring", "homework"}

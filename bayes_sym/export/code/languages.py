"""The syntax of Python with NumPy and SciPy, and of base R."""

from __future__ import annotations

import keyword
from typing import ClassVar

import sympy as sp
from sympy.printing.pycode import PythonCodePrinter
from sympy.printing.rcode import RCodePrinter

from bayes_sym.export.code.printer import FormulaPrinter


class PythonPrinter(FormulaPrinter, PythonCodePrinter):
    language_name = "python"
    reserved_names = frozenset([*keyword.kwlist, "np", "special", "int", "len", "float", "ValueError", "estimate"])
    syntax: ClassVar = {
        "true": "True",
        "false": "False",
        "nan": "np.nan",
        "infinity": "np.inf",
        "pi": "np.pi",
        "sqrt": "np.sqrt({})",
        "power": "{}**{}",
        "max": "np.maximum({}, {})",
        "min": "np.minimum({}, {})",
        "is_close": "np.isclose({}, {}, rtol=1e-12, atol=0)",
        "and": " and ",
        "or": " or ",
        "not": "not ({})",
        "if": "({1} if {0} else {2})",
        "vector_and": " & ",
        "vector_or": " | ",
        "vector_not": "np.logical_not({})",
        "vector_if": "np.where({}, {}, {})",
        "all": "np.all({})",
        "sum": "np.sum({})",
        "product": "np.prod({})",
        "log_sum": "special.logsumexp({})",
        "sample_max": "np.max({})",
        "sample_min": "np.min({})",
        "range": "np.arange({}, {} + 1.0)",
        "repeat": "np.full(int({1}), {0}, dtype=float)",
        "map": "np.array([{} for {} in {}])",
        "list": "({})",
        "tuple": "({})",
        "columns": "np.column_stack(np.broadcast_arrays({}))",
        "array": "[{}]",
        "rows": "np.array([{}], dtype=float)",
        "transpose": "{}.T",
        "matmul": " @ ",
        "is_given": "{} is not None",
        "to_scalar": "np.float64({})",
        "to_array": "np.asarray({}, dtype=float)",
        "to_sorted": "np.sort(np.asarray({}, dtype=float))",
        "reversed": "{}[::-1]",
        "differences": "np.diff({})",
        "to_matrix": "np.asarray({0}, dtype=float).reshape(len({0}), -1)",
        "to_vector": "({})[:, 0]",
        "to_number": "({})[0, 0]",
        "length": "len({})",
        "extent": "{}.shape[{}]",
        "column_means": "{}.mean(axis=0)[:, None]",
        "scatter": "({0} - {1}.T).T @ ({0} - {1}.T)",
        "indent": "    ",
        "assign": "{} = {}",
        "begin_if": "if {}:",
        "end": "",
        "return": "return {}",
        "raise": "raise ValueError({})",
        "optional": "{}=None",
        "function": 'def estimate({0}):\n    """{1}"""',
        "separator": "\n\n",
    }

    def print_index(self, position: sp.Expr) -> str:
        return str(position - 1) if position.is_Integer else f"int({self.print_formula(position)}) - 1"


class RPrinter(FormulaPrinter, RCodePrinter):
    language_name = "r"
    reserved_names = frozenset(
        "if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_integer_ NA_real_ "  # noqa: SIM905
        "NA_character_ NA_complex_ pi estimate".split()
    )
    syntax: ClassVar = {
        "true": "TRUE",
        "false": "FALSE",
        "nan": "NaN",
        "infinity": "Inf",
        "pi": "pi",
        "sqrt": "sqrt({})",
        "power": "{}^{}",
        "max": "pmax({}, {})",
        "min": "pmin({}, {})",
        "is_close": "(abs({0} - ({1})) <= 1e-12*abs({1}))",
        "and": " && ",
        "or": " || ",
        "not": "!({})",
        "if": "(if ({}) {} else {})",
        "vector_and": " & ",
        "vector_or": " | ",
        "vector_not": "!({})",
        "vector_if": "ifelse({}, {}, {})",
        "all": "all({})",
        "sum": "sum({})",
        "product": "prod({})",
        "log_sum": "log_sum_exp({})",
        "sample_max": "max({})",
        "sample_min": "min({})",
        "range": "as.numeric(seq({0}, length.out = max({1} - ({0}) + 1, 0)))",
        "repeat": "rep({0}, {1})",
        "map": "vapply({2}, function({1}) {0}, 0)",
        "list": "c({})",
        "tuple": "list({})",
        "columns": "cbind({}, deparse.level = 0)",
        "array": "c({})",
        "rows": "rbind({})",
        "transpose": "t({})",
        "matmul": " %*% ",
        "is_given": "!is.null({})",
        "to_scalar": "as.numeric({})",
        "to_array": "as.numeric({})",
        "to_sorted": "sort(as.numeric({}), na.last = TRUE)",
        "reversed": "rev({})",
        "differences": "diff({})",
        "to_matrix": "as.matrix({})",
        "to_vector": "as.vector({})",
        "to_number": "as.vector({})",
        "length": "as.numeric(length({}))",
        "extent": "as.numeric(dim({0})[{2}])",
        "column_means": "as.matrix(colMeans({}))",
        "scatter": "crossprod(sweep({}, 2, as.vector({})))",
        "indent": "  ",
        "assign": "{} <- {}",
        "begin_if": "if ({}) {{",
        "end": "}}",
        "return": "return({})",
        "raise": "stop({})",
        "optional": "{} = NULL",
        "function": "# {1}\nestimate <- function({0}) {{",
        "separator": "\n",
    }

    def print_index(self, position: sp.Expr) -> str:
        return self.print_formula(position)


PRINTERS: dict[str, type[FormulaPrinter]] = {"python": PythonPrinter, "r": RPrinter}

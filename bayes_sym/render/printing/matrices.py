"""Format-independent printing of matrix expressions."""

from __future__ import annotations

import sympy as sp

from bayes_sym.render.printing.arithmetic import ArithmeticPrinter
from bayes_sym.render.printing.base import Fragment


class MatrixPrinter(ArithmeticPrinter):
    def _print_MatrixSymbol(self, expr: sp.MatrixSymbol) -> Fragment:
        stem = expr.name.removesuffix("_bar")
        return self.format_name(stem) if stem == expr.name else self.format_symbol(stem, accent="bar")

    def _print_Identity(self, expr: sp.Identity) -> Fragment:
        return Fragment("1") if expr.rows == 1 else self.fill_template("I")

    def _print_ZeroMatrix(self, expr: sp.ZeroMatrix) -> Fragment:
        return Fragment("0")

    def _print_Transpose(self, expr: sp.Transpose) -> Fragment:
        return self._format_superscripted(expr.arg, self.format_sign("⊤"))

    def _print_MatPow(self, expr: sp.MatPow) -> Fragment:
        return self._format_superscripted(expr.base, self.format_script(expr.exp))

    _print_Inverse = _print_MatPow

    def _print_Determinant(self, expr: sp.Determinant) -> Fragment:
        return Fragment(self.add_brackets(self._print(expr.arg), "|", "|"))

    def _print_Trace(self, expr: sp.Trace) -> Fragment:
        """Print a trace, omitting tr for a 1×1 argument such as a quadratic form."""
        return self._print(expr.arg) if expr.arg.shape == (1, 1) else self.fill_template("tr(#0)", expr.args)

    def _print_MatrixElement(self, expr: sp.Expr) -> Fragment:
        if expr.parent.shape == (1, 1):
            return self._print(expr.parent)
        index = self.format_script(expr.i + 1) + ("" if expr.parent.cols == 1 else "," + self.format_script(expr.j + 1))
        if isinstance(expr.parent, sp.MatrixSymbol) and {"_", "["}.isdisjoint(expr.parent.name):
            return self.format_symbol(expr.parent.name, index)
        return Fragment(self.attach_script(self.add_brackets(self._print(expr.parent), "[", "]"), "_", index))

    def _split_sign(self, term: sp.Expr, is_leading: bool = False) -> tuple[bool, Fragment]:
        """Split off the sign of `term`.

        A scalar precedes a matrix product, or is its denominator if it only divides.
        """
        if not isinstance(term, sp.MatrixExpr):
            return super()._split_sign(term, is_leading)
        parts = term.args if isinstance(term, sp.MatMul) else (term,)
        coefficient = sp.Mul(*(part for part in parts if not isinstance(part, sp.MatrixExpr)))
        if term.shape == (1, 1) and all(part.is_Identity for part in parts if isinstance(part, sp.MatrixExpr)):
            return super()._split_sign(coefficient)
        is_negative = coefficient.could_extract_minus_sign()
        scalar = -coefficient if is_negative else coefficient
        numerator, denominator = sp.fraction(scalar)
        factors = [self._print(part) for part in parts if isinstance(part, sp.MatrixExpr)]
        if numerator.is_Atom and denominator != 1 and (self.should_use_slash() or len(factors) == 1):
            numerator_text = self.join_factors([*([] if numerator == 1 else [self._print(numerator)]), *factors])
            return is_negative, self.format_fraction(numerator_text, self._print(denominator))
        return is_negative, self.join_factors(factors if scalar == 1 else [self._print(scalar), *factors])

    _print_MatMul = ArithmeticPrinter._print_Mul

    _print_MatAdd = ArithmeticPrinter._print_Terms

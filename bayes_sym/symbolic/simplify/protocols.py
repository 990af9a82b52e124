"""The interface through which the rewriting modules call back into the simplifier."""

from __future__ import annotations

from typing import Protocol

import sympy as sp

from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.simplify.power_products import PowerProduct


class SimplifierProtocol(Protocol):
    """The members that `sums` and `product_formatting` use. `simplifier` implements and documents them."""

    assumptions: Assumptions

    def simplify_expression(self, expr: sp.Expr, /) -> sp.Expr: ...
    def to_power_product(self, expr: sp.Expr, /) -> PowerProduct: ...
    def cancel_factors(self, product: PowerProduct, /) -> PowerProduct: ...
    def expand_log_terms(self, argument: sp.Expr, /) -> list[sp.Expr]: ...
    def get_display_form(self, base: sp.Expr, /) -> sp.Expr: ...
    def register_display_form(self, base: sp.Expr, form: sp.Expr, /) -> None: ...

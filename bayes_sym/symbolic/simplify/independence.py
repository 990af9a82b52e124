"""Recognition of a joint density under which the variables are independent."""

from __future__ import annotations

from collections.abc import Collection

import sympy as sp

from bayes_sym.symbolic.expression_operations import depends_on, get_free_symbols


def is_product_of_functions(density: sp.Basic, variables: Collection[sp.Basic]) -> bool:
    """Return whether `density` is visibly a product of functions of one of `variables` each.

    A tuple, such as a density and its region, is taken as the product of its parts.
    """

    def is_univariate(expr: sp.Basic) -> bool:
        return len(get_free_symbols(expr).intersection(variables)) <= 1

    if is_univariate(density):
        return True
    if isinstance(density, sp.Mul | sp.And | sp.Tuple):
        return all(is_product_of_functions(part, variables) for part in density.args)
    if isinstance(density, sp.exp):
        return all(map(is_univariate, sp.Add.make_args(density.args[0])))
    return (
        density.is_Pow and not depends_on(density.exp, *variables) and is_product_of_functions(density.base, variables)
    )

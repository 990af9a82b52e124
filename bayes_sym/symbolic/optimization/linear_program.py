"""An exact simplex method, which also returns the dual solution that SymPy's `linprog` does not."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import sympy as sp

from bayes_sym.runtime import timeout

Row = Sequence[sp.Rational | int]


def maximize_linear(objective: Row, constraints: Sequence[Row], bounds: Row) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """Return the x ≥ 0 that maximizes `objective` · x subject to `constraints` x ≤ `bounds`, and the multipliers.

    `bounds` must be nonnegative and the maximum finite. Bland's rule prevents cycling.
    """
    size, count = len(objective), len(constraints)
    rows = [[*row, *(int(j == k) for j in range(count)), bounds[k]] for k, row in enumerate(constraints)]
    rows.append([*(-entry for entry in objective), *[0] * (count + 1)])
    tableau = [[Fraction(entry.numerator, entry.denominator) for entry in row] for row in rows]
    basis = list(range(size, size + count))
    while (column := next((j for j, cost in enumerate(tableau[-1][:-1]) if cost < 0), None)) is not None:
        timeout.check_deadline()
        candidates = (k for k in range(count) if tableau[k][column] > 0)
        pivot = min((tableau[k][-1] / tableau[k][column], basis[k], k) for k in candidates)[2]
        scaled = [entry / tableau[pivot][column] for entry in tableau[pivot]]
        tableau = [
            [a - row[column] * b for a, b in zip(row, scaled, strict=True)] if row[column] else row for row in tableau
        ]
        tableau[pivot], basis[pivot] = scaled, column
    solution = {variable: row[-1] for variable, row in zip(basis, tableau, strict=False)}
    return [sp.Rational(solution.get(j, 0)) for j in range(size)], list(map(sp.Rational, tableau[-1][size:-1]))

"""Summaries in which a sample may be observed: its variance, and its frequency table."""

from __future__ import annotations

from collections.abc import Container, Sequence

import sympy as sp

from bayes_sym.distributions.base import ExprLike, to_exact_expression
from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.domain import INDEX
from bayes_sym.models.dependencies import get_variable_name
from bayes_sym.models.specification import Statement
from bayes_sym.symbolic.expression_operations import depends_on
from bayes_sym.symbolic.sample_statistics import Statistic

MAX_TABLE_TOTAL = 200_000


def SampleVariance(sample: sp.IndexedBase, size: ExprLike) -> sp.Expr:
    """Build the variance of a sample, with the divisor `size` − 1.

    Parameters
    ----------
    sample : IndexedBase
        The sample.
    size : int or Expr
        Its length.

    Returns
    -------
    Expr
        For use as a key of `observe`. Its square root is the standard deviation.

    Raises
    ------
    InvalidInput
        If `size` is a number below 2.

    Examples
    --------
    >>> import sympy as sp
    >>> import bayes_sym as bs
    >>> model = bs.Model("mu ~ Flat; v ~ density(1/v, 0, oo); y[1..12] ~ N(mu, v); observe mean(y) = 3.1")
    >>> model.update(observe={bs.SampleVariance(sp.IndexedBase("y"), 12): 9}).estimator(target="v").expr
    11
    """
    count = to_exact_expression(size)
    if count.is_number and count < 2:
        raise InvalidInput(f"The variance of {sample} needs two or more values, not {count}; observe the list.")
    return Statistic("spread", sample[INDEX], count).to_expression() / (count - 1)


def _require_exchangeable(sample: sp.Basic, statements: Sequence[Statement], observed_names: Container[str]) -> None:
    """Raise `InvalidInput` if the order of `sample` matters: its entries are paired with covariates or other data."""
    indexed = [statement for statement in statements if statement.size is not None]
    ancestors = [statement for statement in indexed if str(sample) in map(get_variable_name, statement.variables)]
    for statement in ancestors:  # grows until it holds each list on which the sample depends
        ancestors += [other for other in indexed if other not in ancestors and statement.inputs.has(*other.variables)]
    variables = [variable for statement in ancestors for variable in statement.variables]
    inputs = sp.Tuple(*(statement.inputs for statement in ancestors))
    if depends_on(inputs.xreplace({variable: sp.Dummy() for variable in variables}), INDEX):
        raise InvalidInput(f"A table cannot pair {sample} with covariates; observe it as a list.")
    paired = [
        *(variable for variable in variables if get_variable_name(variable) in observed_names),
        *(s.variables[0] for s in indexed if s not in ancestors and s.inputs.has(*variables)),
    ]
    for name in (name for name in map(get_variable_name, paired) if name != str(sample)):
        raise InvalidInput(f"A table cannot pair {sample} with {name}; observe it as a list.")


def expand_frequency_table(
    sample: sp.Basic,
    table: Sequence[tuple[sp.Expr, sp.Expr]],
    statements: Sequence[Statement],
    observed_names: Container[str],
) -> sp.Tuple:
    """Return the values of `sample`, each repeated as often as `table` states. They must be exchangeable."""
    _require_exchangeable(sample, statements, observed_names)
    for value, frequency in table:
        if not value.is_number or not frequency.is_Integer or frequency < 0:
            raise InvalidInput(
                f"The table of {sample} has {value}: {frequency}; give a number and how often it occurs."
            )
    if len(dict(table)) < len(table):
        raise InvalidInput(f"The table of {sample} lists a value twice; add up its frequencies.")
    if (total := sum(frequency for _, frequency in table)) > MAX_TABLE_TOTAL:
        raise InvalidInput(
            f"The table of {sample} has {total} values, over {MAX_TABLE_TOTAL}; observe its sum and size."
        )
    return sp.Tuple(*(value for value, frequency in table for _ in range(frequency)))

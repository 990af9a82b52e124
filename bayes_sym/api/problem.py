"""The public `Problem`: a model and one query about it, as in a problem sheet."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import sympy as sp

from bayes_sym.api.conjugate_prior import build_natural_priors, parse_with_base_density
from bayes_sym.api.model import Model
from bayes_sym.api.result import Result
from bayes_sym.api.type_aliases import (
    DistributionLike,
    DistributionsLike,
    FormulasLike,
    LikelihoodKeywords,
    QueryOption,
)
from bayes_sym.errors import InvalidInput
from bayes_sym.models import graph
from bayes_sym.models.dependencies import get_symbol_names, require_unlinked_named
from bayes_sym.render import format_problem
from bayes_sym.render.transliteration import adapt_to_stdout
from bayes_sym.solver.specialization import specialize_problem

if TYPE_CHECKING:
    from bayes_sym.homework.verdict import Verdict


class Problem:
    """A model and one query, which can be solved or used to check answers.

    Parameters
    ----------
    model : str or Model
        The model.
    find : str, default "estimator"
        The quantity; see `Model.find`.
    id : str, optional
        The identifier of the problem in a sheet.
    **options : str or Expr
        Those of `loss`, `target`, `rule`, `against`, `event` and `actions` that the quantity uses.

    Raises
    ------
    InvalidInput
        If the model, the quantity or an option is invalid.

    Examples
    --------
    >>> import bayes_sym as bs
    >>> problem = bs.Problem("p ~ Beta(a, b); x ~ Binomial(n, p)", "risk", rule="x/n")
    >>> print(problem.solve())
    p(1 − p)/n
    """

    def __init__(
        self, model: str | Model, find: str = "estimator", *, id: str | None = None, **options: QueryOption
    ) -> None:
        self.id = id
        if isinstance(model, str) and "conjugate" in (find or "").lower():
            model = Model(parse_with_base_density(model, options.get("target")))
        self.model = model if isinstance(model, Model) else Model(model)
        self.query = self.model.build_query(find or "estimator", **options)

    @cached_property
    def _result(self) -> Result:
        return self.model.solve_query(self.query)

    def solve(self) -> Result:
        """Derive the requested quantity.

        Returns
        -------
        Result
            The solution, which is cached after the first call.

        Raises
        ------
        BayesSymError
            If the quantity does not exist or cannot be derived; see `Model.find`.

        Examples
        --------
        >>> import bayes_sym as bs
        >>> print(bs.Problem("p ~ Beta(a, b); x ~ Binomial(n, p)").solve())
        (x + a)/(n + a + b)
        """
        return self._result

    def check(
        self, answer: str | sp.Basic | DistributionLike, *, hint: bool = False, tolerance: float | None = None
    ) -> Verdict:
        """Check a submitted answer, or several rows of solution steps, against the derived solution.

        Parameters
        ----------
        answer : str, Expr, number or Distribution
            Plain text, LaTeX, R or Python notation, or a SymPy object.
        hint : bool, default False
            If true, the feedback does not reveal the expected answer.
        tolerance : float, optional
            The relative error accepted in a numerical answer. Default: rounding to three or more significant digits.

        Returns
        -------
        Verdict
            The status, the feedback and the first incorrect row. Malformed text gives the status ``"unreadable"``.

        Raises
        ------
        BayesSymError
            If the problem itself cannot be solved.

        Examples
        --------
        >>> import bayes_sym as bs
        >>> verdict = bs.Problem("p ~ Beta(a, b); x ~ Binomial(n, p)").check("x/n")
        >>> verdict.status, verdict.mistake
        ('incorrect', 'prior-ignored')
        """
        from bayes_sym.homework.dispatch import check_with_key, select_answer_key

        if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
            raise InvalidInput(f"`tolerance` is {tolerance!r}; it is relative, so write 1% as 0.01.")
        if isinstance(self.model.engine, graph.ScalarModel):
            require_unlinked_named(self.model.engine.specification.source, get_symbol_names(self.query.formulas))
        key = select_answer_key(*specialize_problem(self.model.engine, self.query))
        return check_with_key(key, answer, hint=hint, tolerance=tolerance)

    def __repr__(self) -> str:
        return adapt_to_stdout(format_problem(self.model.engine.build_model_step(), "text", self.query))

    def _repr_markdown_(self) -> str:
        return format_problem(self.model.engine.build_model_step(), "markdown", self.query)


def conjugate_prior(
    text: str | None = None,
    /,
    *,
    base: DistributionsLike | None = None,
    target: FormulasLike | None = None,
    **model: Unpack[LikelihoodKeywords],
) -> Result:
    """Derive the conjugate prior of an exponential family, and its update.

    Parameters
    ----------
    text : str, optional
        The model. Its prior, if it has one, is the base density.
    base : Expr or Distribution, optional
        The base density of a model given by keywords. Default: flat in the natural parameter η.
    target : str, Symbol or sequence of Symbol, optional
        The parameters, if the distribution has several symbols.
    **model
        The keywords of `Model` except `prior`, in place of `text`.

    Returns
    -------
    ConjugatePrior
        A `Result` whose attributes also give the exponential form and the update.

    Raises
    ------
    BayesSymError
        If the arguments conflict, or the likelihood is not an exponential family.

    Examples
    --------
    >>> import bayes_sym as bs
    >>> family = bs.conjugate_prior("x[1..n] ~ Poisson(theta)")
    >>> family.eta, family.k_post
    (log(theta), k + n)
    """
    if text is not None and (base is not None or model):
        raise InvalidInput("With `text`, the model's prior is the base density; pass no keyword other than `target`.")
    if text is not None:
        return Problem(text, "conjugate_prior", target=target).solve()
    if "prior" in model:
        raise InvalidInput("conjugate_prior does not use `prior`; give that density as `base`.")
    prior = build_natural_priors(model.pop("parameter", None)) if base is None else base
    return Model(prior=prior, **model).find("conjugate_prior", target=target)

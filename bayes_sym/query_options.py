"""The options of a query. The command line and the sheets read this table, so it imports nothing heavy."""

from __future__ import annotations

from typing import NamedTuple


class QueryOptionSpec(NamedTuple):
    """An option, which is the field of `Query` with the same name."""

    metavar: str
    help: str
    choices: tuple[str, ...] = ()
    """The allowed values of an option that is one word."""


OPTIONS = {
    "loss": QueryOptionSpec("LOSS", "A name (absolute, linex(a), map, …) or a formula in d. By default, squared."),
    "target": QueryOptionSpec("FORMULA", "The function of the parameters, or of the data, that is asked about."),
    "rule": QueryOptionSpec("FORMULA", "A user-defined estimator, for risks."),
    "event": QueryOptionSpec("CONDITION", "For probability and bayes_factor."),
    "against": QueryOptionSpec("FORMULA", "A second rule, for comparisons. By default, the Bayes rule."),
    "actions": QueryOptionSpec("LIST", "The only decisions allowed, such as 0,1."),
    "given": QueryOptionSpec("nothing", "Ask under the prior, whatever was observed.", ("nothing",)),
    "over": QueryOptionSpec("STATEMENTS", "Hyperpriors to average over, such as 'b ~ Uniform(0, k)'."),
    "method": QueryOptionSpec(
        "METHOD", "An approximation: laplace, lindley or tierney_kadane.", ("laplace", "lindley", "tierney_kadane")
    ),
}

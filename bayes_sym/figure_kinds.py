"""The kinds of figure. The command line and the sheets read this table, so it imports nothing heavy."""

FIGURE_OPTIONS = {
    "posterior": ("target",),
    "interval": ("target",),
    "hdi": ("target",),
    "updating": ("target",),
    "approximation": ("target", "method"),
    "shrinkage": ("loss",),
    "contours": ("target",),
    "losses": ("loss",),
    "expected_loss": ("loss", "target"),
    "risks": ("loss", "target", "actions", "rule", "against"),
    "risk_set": ("loss", "target", "actions"),
}
"""The options of a query that each kind of figure reads."""
INTERVAL_KINDS = ("interval", "hdi")
"""The kinds that take a level, as in `hdi(0.9)`."""


def get_kind_name(kind: str) -> str:
    """Return `kind` without its level, if it takes one."""
    name = str(kind).partition("(")[0].strip()
    return name if name in INTERVAL_KINDS else kind

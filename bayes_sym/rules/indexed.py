"""Select the rule for a model with a second index or with earlier values."""

from __future__ import annotations

from bayes_sym.models.graph import ModelGraph
from bayes_sym.models.indexed_models import get_index_structure
from bayes_sym.rules.elimination import EliminationRule


def get_indexed_rule(model: ModelGraph) -> EliminationRule | None:
    """Return the rule for `model`, or None if every entry is a plain x[i]. The rules load on first use."""
    match get_index_structure(model.specification):
        case "rows":
            from bayes_sym.rules.rows.rule import ROW_RULE

            return ROW_RULE
        case "lags":
            from bayes_sym.rules.lagged import LAG_RULE

            return LAG_RULE
        case "states":
            from bayes_sym.rules.filters.rule import FILTER_RULE

            return FILTER_RULE
    return None

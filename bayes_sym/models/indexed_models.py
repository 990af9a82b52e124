"""Select the model class for statements with a second index or with earlier values."""

from __future__ import annotations

from typing import Literal

from bayes_sym.models.graph import ModelGraph
from bayes_sym.models.indices import find_lagged_entries, get_formulas, get_series_name, is_initial
from bayes_sym.models.specification import Specification


def get_index_structure(specification: Specification) -> Literal["rows", "lags", "states"] | None:
    """Return whether the model has rows, data that depend on earlier data, or unobserved states; else None."""
    statements = specification.statements
    if any(statement.row_size is not None for statement in statements):
        return "rows"
    lagged = find_lagged_entries(statements)
    if not lagged and not any(map(is_initial, statements)):
        return None
    observed_names = {getattr(subject, "name", None) for subject, _ in specification.observations}
    hidden_names = set(map(get_series_name, lagged)) - observed_names
    samples = (statement.variables[0] for statement in statements if statement.size is not None)
    hidden = [entry for entry in samples if get_series_name(entry) in hidden_names]
    is_measured = any(get_formulas(s).has(*hidden) for s in statements if s.variables[0] not in hidden)
    return "states" if is_measured or any(statement.variables[0].is_Matrix for statement in statements) else "lags"


def build_indexed_model(specification: Specification) -> ModelGraph | None:
    """Return the model of `specification`, or None if every entry is a plain x[i]. The classes load on first use."""
    match get_index_structure(specification):
        case "rows":
            from bayes_sym.models.nested_plates import NestedPlateModel

            return NestedPlateModel(specification)
        case "lags":
            from bayes_sym.models.lagged import LaggedModel

            return LaggedModel(specification)
        case "states":
            from bayes_sym.models.state_space import StateSpaceModel

            return StateSpaceModel(specification)
    return None

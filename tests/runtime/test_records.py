"""A `Frozen` record is constructed as a frozen dataclass is."""

import inspect
from dataclasses import KW_ONLY, FrozenInstanceError, field, replace

import pytest

from bayes_sym.runtime.records import Frozen


class Base(Frozen):
    first: int
    items: list = field(default_factory=list)
    _: KW_ONLY
    flag: bool = False


class Derived(Base):
    second: int = 2


def test_arguments_bind_by_position_keyword_and_default():
    record = Derived(1, [3], 4, flag=True)
    assert (record.first, record.items, record.second, record.flag) == (1, [3], 4, True)
    assert replace(record, items=[], flag=False) == Derived(second=4, first=1)
    assert Base(1).items is not Base(1).items
    assert list(inspect.signature(Derived).parameters) == ["first", "items", "second", "flag"]


@pytest.mark.parametrize(
    ("arguments", "keywords"), [((), {}), ((1, [], True), {}), ((1,), {"first": 1}), ((1,), {"other": 1})]
)
def test_wrong_arguments_raise(arguments, keywords):
    with pytest.raises(TypeError):
        Base(*arguments, **keywords)


def test_assignment_raises():
    with pytest.raises(FrozenInstanceError):
        Base(1).first = 2

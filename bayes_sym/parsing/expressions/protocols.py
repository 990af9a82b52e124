"""The interface through which the modules for each construct call back into the expression builder."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import sympy as sp
from sympy.logic.boolalg import Boolean

from bayes_sym.errors import NotationError
from bayes_sym.parsing.scope import Scope
from bayes_sym.parsing.syntax.lexer import Token
from bayes_sym.parsing.syntax.syntax_tree import FactorStack, Node


class BuilderProtocol(Protocol):
    """The members that build subexpressions and report errors. `builder` implements and documents them."""

    text: str
    scope: Scope
    bound_variables: dict[str, sp.Expr]
    sample_index: sp.Expr | None
    operator_depth: int
    last_integration_variable: str | None

    def tokenize_text(self) -> list[Token]: ...
    def make_error(self, message: str, node: Node, /) -> NotationError: ...
    def get_source(self, first: Node, last: Node | None = None, /) -> str: ...
    def bind_names(
        self, names: Mapping[str, sp.Expr], index: sp.Expr | None = None, /
    ) -> AbstractContextManager[None]: ...
    def validate_size(self, value: sp.Basic, node: Node, /) -> None: ...
    def build_condition(self, node: Node, /) -> Boolean: ...
    def build_expr(self, node: Node, /) -> sp.Expr: ...
    def consume_product(self, stack: FactorStack, /) -> sp.Expr: ...
    def consume_factor(self, stack: FactorStack, /) -> sp.Expr: ...

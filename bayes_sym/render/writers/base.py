"""The base class of the writers."""

from __future__ import annotations

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence

import sympy as sp

from bayes_sym.render.document import (
    Block,
    CodeBlock,
    Display,
    FigureBlock,
    Heading,
    ItemList,
    Paragraph,
    Table,
    UserDisplay,
)
from bayes_sym.render.printing.base import BasePrinter


def merge_paragraphs(blocks: Sequence[Block]) -> list[Block]:
    """Return `blocks` with each paragraph that has no `lead` appended to the paragraph before it."""
    joined: list[Block] = []
    for block in blocks:
        if isinstance(block, Paragraph) and not block.lead and joined and isinstance(last := joined[-1], Paragraph):
            space = [" "] if last.parts else []
            joined[-1] = Paragraph((*last.parts, *space, *block.parts), last.lead)
        else:
            joined.append(block)
    return joined


class Writer(ABC):
    """Base class of the output formats. A subclass implements one method for each block type."""

    printer: BasePrinter

    def write_formula(self, expr: sp.Basic) -> str:
        return self.printer.print_formula(expr)

    @abstractmethod
    def write_paragraph(self, block: Paragraph) -> str: ...

    @abstractmethod
    def write_display(self, block: Display) -> str: ...

    @abstractmethod
    def write_heading(self, block: Heading) -> str: ...

    @abstractmethod
    def write_table(self, block: Table) -> str: ...

    @abstractmethod
    def write_figure(self, block: FigureBlock) -> str: ...

    @abstractmethod
    def write_user_display(self, block: UserDisplay) -> str: ...

    @abstractmethod
    def write_code(self, block: CodeBlock) -> str: ...

    def write_list(self, block: ItemList) -> str:
        """Return the list in the plain-text form that Markdown shares."""
        items = []
        for number, item in enumerate(block.items, block.start or 0):
            marker = "- " if block.start is None else f"{number}. "
            items.append(marker + textwrap.indent(self.write_blocks(item), " " * len(marker)).strip())
        return "\n".join(items)

    def write_block(self, block: Block) -> str:
        match block:
            case Paragraph():
                return self.write_paragraph(block)
            case Display():
                return self.write_display(block)
            case Heading():
                return self.write_heading(block)
            case Table():
                return self.write_table(block)
            case FigureBlock():
                return self.write_figure(block)
            case UserDisplay():
                return self.write_user_display(block)
            case ItemList():
                return self.write_list(block)
            case CodeBlock():
                return self.write_code(block)

    def write_blocks(self, blocks: Sequence[Block]) -> str:
        return "\n\n".join(map(self.write_block, merge_paragraphs(blocks))) + "\n"

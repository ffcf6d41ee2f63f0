"""Text to a tree. Netlists and equations share the grammar, and differ in a `Dialect`.

From loosest to tightest: a choice, or, and, a comparison, + and −, * and / and @, a sign, a power, and an
index.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

MOST_DEPTH = 40
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


class Node(NamedTuple):
    """`kind` is number, name, probe, call, compare, sum, product, power, list, index or slice.

    The `text` of a sum or product has the mark that stands before each of its parts.
    """

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    number: float = 0.0


NOTHING = Node("nothing")  # an end of a slice that is left out


@dataclass(frozen=True)
class Dialect:
    tokens: re.Pattern[str]  # with the groups number, name and mark, and perhaps probe
    number: Callable[[str], float]
    brackets: Mapping[str, str]
    has_arrays: bool = False  # with lists, indices and @
    has_logic: bool = (
        False  # with !, && and ||, and a ? b : c, which become calls of not, and, or and if
    )
    chains_powers: bool = False  # from the right
    hints: Mapping[str, str] = field(default_factory=dict)  # for a mark that is out of place


class _Parser:
    def __init__(self, text: str, dialect: Dialect) -> None:
        found = dialect.tokens.finditer(text.rstrip())
        self.tokens = [(str(match.lastgroup), match[str(match.lastgroup)]) for match in found]
        self.tokens = [("end", ""), *reversed(self.tokens)]
        self.dialect = dialect

    def sees(self, *marks: str) -> bool:
        kind, text = self.tokens[-1]
        return kind == "mark" and text in marks

    def take(self, *marks: str) -> str | None:
        return self.tokens.pop()[1] if self.sees(*marks) else None

    def unexpected(self, where: str) -> ValueError:
        kind, text = self.tokens[-1]
        if kind == "end":
            return ValueError(f"ends where {where}")
        hint = self.dialect.hints.get(text) or (kind != "mark" and self.dialect.hints.get(""))
        return ValueError(f"has {text[:40]!r} where {where}" + (f"; {hint}" if hint else ""))

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise self.unexpected(f"{mark!r} is expected")

    def chain(self, kind: str, marks: str, item: Callable[[], Node]) -> Node:
        text, parts = [marks[0]], [item()]
        while mark := self.take(*marks):
            text.append(mark)
            parts.append(item())
        return parts[0] if len(parts) == 1 else Node(kind, "".join(text), tuple(parts))

    def listed(self, closer: str, item: Callable[[], Node]) -> tuple[Node, ...]:
        items = [item()]
        while self.take(",") and not (self.dialect.has_arrays and self.sees(closer)):
            items.append(item())
        self.expect(closer)
        return tuple(items)

    def expression(self, depth: int) -> Node:
        if not self.dialect.has_logic:
            return self.comparison(depth)
        both = partial(self.joined, "and", "&", partial(self.comparison, depth))
        condition = self.joined("or", "|", both)
        if not self.take("?"):
            return condition
        then = self.expression(depth + 1)
        self.expect(":")
        return Node("call", "if", (condition, then, self.expression(depth + 1)))

    def joined(self, name: str, mark: str, item: Callable[[], Node]) -> Node:
        parts = [item()]
        while self.take(mark, 2 * mark):
            parts.append(item())
        return parts[0] if len(parts) == 1 else Node("call", name, tuple(parts))

    def comparison(self, depth: int) -> Node:
        left = self.sum(depth)
        if not (mark := self.take(*_COMPARISONS)):
            return left
        right = self.sum(depth)
        if self.sees(*_COMPARISONS):
            raise ValueError("chains comparisons; multiply them, as in (1 < t)*(t < 2)")
        return Node("compare", mark, (left, right))

    def sum(self, depth: int) -> Node:
        marks = "*/@" if self.dialect.has_arrays else "*/"
        return self.chain(
            "sum", "+-", lambda: self.chain("product", marks, lambda: self.signed(depth + 1))
        )

    def signed(self, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise ValueError(f"nests more than {MOST_DEPTH} deep")
        if sign := self.take("+", "-"):
            return Node("sum", sign, (self.signed(depth + 1),))
        if self.dialect.has_logic and self.take("!"):
            return Node("call", "not", (self.signed(depth + 1),))
        base = self.indexed(depth)
        if not self.take("**", "^"):
            return base
        if self.dialect.chains_powers:
            return Node("power", parts=(base, self.signed(depth + 1)))
        exponent = Node("sum", self.take("+", "-") or "+", (self.indexed(depth),))
        if self.sees("**", "^"):
            raise ValueError(
                "chains powers, which simulators read in different orders; add brackets"
            )
        return Node("power", parts=(base, exponent))

    def indexed(self, depth: int) -> Node:
        node = self.atom(depth)
        while self.dialect.has_arrays and (mark := self.take("[", ".T")):
            if (depth := depth + 1) > MOST_DEPTH:
                raise ValueError(f"nests more than {MOST_DEPTH} deep")
            if mark == ".T":
                node = Node("call", "transpose", (node,))
            else:
                node = Node("index", parts=(node, *self.listed("]", lambda: self.index(depth))))
        return node

    def index(self, depth: int) -> Node:
        ends = [NOTHING if self.sees(":") else self.sum(depth)]
        while len(ends) < 3 and self.take(":"):
            ends.append(NOTHING if self.sees(":", ",", "]") else self.sum(depth))
        return ends[0] if len(ends) == 1 else Node("slice", parts=tuple(ends))

    def atom(self, depth: int) -> Node:
        if opener := self.take(*self.dialect.brackets):
            inner = self.expression(depth)
            self.expect(self.dialect.brackets[opener])
            return inner
        if self.dialect.has_arrays and self.take("["):
            return Node("list", parts=self.listed("]", lambda: self.expression(depth)))
        if self.tokens[-1][0] in ("mark", "end"):
            raise self.unexpected("a value is expected")
        kind, text = self.tokens.pop()
        if kind == "number":
            return Node(kind, text, number=self.dialect.number(text))
        if kind == "name" and self.take("("):
            if self.dialect.has_logic and self.take(")"):
                return Node("call", text)
            return Node("call", text, self.listed(")", lambda: self.expression(depth)))
        return Node(kind, text)


def parse(text: str, dialect: Dialect) -> Node:
    parser = _Parser(text, dialect)
    tree = parser.expression(0)
    if parser.tokens[-1][0] != "end":
        raise parser.unexpected("it should end")
    return tree

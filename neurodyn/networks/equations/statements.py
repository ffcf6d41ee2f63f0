"""Split a model's text into statements, and say what each one defines."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from neurodyn.core.errors import InputError
from neurodyn.core.expressions.parser import Dialect, Node, parse

MOST_CHARACTERS = 200_000
RATE, NEXT, QUANTITY, FUNCTION = "rate", "next", "quantity", "function"

# As word processors, papers and web pages write them.
_PLAIN = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict.fromkeys("′’‘´", "'")
    | dict.fromkeys("\ufeff\u200b", "")
    | {"÷": "/", "≤": "<=", "≥": ">=", "≠": "!=", "π": " pi ", "µ": "μ"}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
NAME = r"[^\W\d]\w*"
_DERIVATIVE = re.compile(
    rf"(?:(?P<factor>.*[^\s*])(?:\s*\*\s*|\s+))??"
    rf"(?:(?P<a>{NAME})\s*'|d(?P<b>{NAME})\s*/\s*dt|d\s*\(\s*(?P<c>{NAME})\s*\)\s*/\s*dt)"
)
_HEAD = re.compile(rf"({NAME})\s*(?:\(\s*({NAME}(?:\s*,\s*{NAME})*)\s*\))?")
_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_MOST_HEAD = 300  # characters before the equals sign


def _number(text: str) -> float:
    if not re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", text):
        raise ValueError(
            f"has {text[:40]!r}, which is no number; write a product with *, as in 2*x"
        )
    if not math.isfinite(value := float(text)):
        raise ValueError(f"has {text[:40]!r}, which is too large")
    return value


_EQUATIONS = Dialect(
    re.compile(
        r"\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*)"
        rf"|(?P<name>{NAME})|(?P<mark>\*\*|[<>=!]=|\.T\b|\S))"
    ),
    _number,
    brackets={"(": ")"},
    has_arrays=True,
    chains_powers=True,
    hints={
        **dict.fromkeys(("", "("), "write each product with *, and a function's value in brackets"),
        **dict.fromkeys(("if", "?"), "write where(condition, a, b)"),
        **dict.fromkeys(("and", "&"), "multiply the conditions, as in (t > 1)*(t < 2)"),
        **dict.fromkeys(("or", "|"), "write max(a, b) for either of two conditions"),
        ",": "write numbers with a decimal point, and put ; between equations",
        ".": "write exp(x), and not np.exp(x)",
        "'": "a rate cannot be used on the right, so name its expression or add a state for it",
        "%": "write mod(a, b)",
        "=": "give each equation a line of its own",
    },
)


def plain(text: str) -> str:
    raised = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"^({found[0].translate(_RAISED)})", text)
    return re.sub(r"(?<=,)\s*axis\s*=", " ", raised.translate(_PLAIN))


def expression(text: str) -> Node:
    return parse(plain(text), _EQUATIONS)


@dataclass(frozen=True)
class Statement:
    place: str  # its line and text, for messages
    kind: str
    name: str
    arguments: tuple[str, ...]
    tree: Node


@contextmanager
def blaming(place: str, key: str = "equations") -> Iterator[None]:
    """Turn an expression's fault into an error that names its line."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(key, f"{place} {error}{'' if str(error)[-1] in '.?' else '.'}") from None


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with its first line's number. A line with no equals sign may continue one."""
    first, held, depth = 0, list[str](), 0
    for number, line in enumerate(text.splitlines(), 1):
        for piece in filter(None, map(str.strip, plain(line.partition("#")[0]).split(";"))):
            goes_on = held and (depth > 0 or piece[0] in "+-*/^@" or held[-1][-1] in "+-*/^@=,\\")
            if held and (_EQUALS.search(piece) or not goes_on):
                yield first, " ".join(part.removesuffix("\\") for part in held)
                held, depth = [], 0
            first, depth = first if held else number, depth + len(re.findall(r"[(\[]", piece))
            held.append(piece)
            depth -= len(re.findall(r"[)\]]", piece))
    if held:
        yield first, " ".join(part.removesuffix("\\") for part in held)


def _odd_head(head: str) -> ValueError:
    if re.search(r"'\s*'|\"|″|d\^?\(?2", head):
        return ValueError("has a second derivative; write x' = v and v' = … in its place")
    if re.search(r"\(\s*0\s*\)", head):
        return ValueError("gives a start; put that under `start`")
    return ValueError("must have x', next(x), a name or f(a, b) before its equals sign")


def _statement(place: str, text: str) -> Statement:
    head, *body = map(str.strip, _EQUALS.split(text, 1))
    if not body:
        raise ValueError("has no equals sign; start a comment with #")
    if len(head) > _MOST_HEAD:
        raise _odd_head("")
    if found := _DERIVATIVE.fullmatch(head):
        tree = parse(body[0], _EQUATIONS)
        if factor := found["factor"]:
            if (
                factor[-1] in "+-/"
                or (before := parse(factor, _EQUATIONS)).kind in ("compare",)
                or (before.kind == "sum" and not factor.startswith("("))
            ):
                raise ValueError(
                    "has more than a factor before its rate; move the rest to the right"
                )
            tree = Node("product", "*/", (tree, before))
        return Statement(place, RATE, found["a"] or found["b"] or found["c"], (), tree)
    if not (found := _HEAD.fullmatch(head)):
        raise _odd_head(head)
    name, arguments, tree = (
        found[1],
        tuple(re.findall(NAME, found[2] or "")),
        parse(body[0], _EQUATIONS),
    )
    if name == NEXT and len(arguments) == 1:
        return Statement(place, NEXT, arguments[0], (), tree)
    if len(set(arguments)) < len(arguments):
        raise ValueError("gives two of its arguments one name; rename one")
    return Statement(place, FUNCTION if arguments else QUANTITY, name, arguments, tree)


def statements_of(text: str) -> dict[str, Statement]:
    """By the name that each defines, in the order of their lines."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            "equations",
            f"has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}; use vector "
            "states, with their matrices under `parameters`.",
        )
    found: dict[str, Statement] = {}
    kinds: dict[str, str] = {}
    for number, piece in _pieces(text):
        shown = piece if len(piece) <= 60 else piece[:59] + "…"
        with blaming(place := f"line {number} ({shown})"):
            one = _statement(place, piece)
            if one.name in found:
                raise ValueError(
                    f"defines {one.name} again, after {found[one.name].place}; rename one"
                )
            kinds.setdefault(one.kind, place)
            if RATE in kinds and NEXT in kinds:
                other = kinds[RATE if one.kind == NEXT else NEXT]
                raise ValueError(f"mixes x' and next(x) with {other}; a model is a flow or a map")
        found[one.name] = one
    if RATE not in kinds and NEXT not in kinds:
        raise InputError("equations", "has no state; add a line such as x' = -x, or next(x) = x/2.")
    return found

"""An edge list as a matrix [to, from]. Every column is used, named as left out, or refused."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import ends_of, side_of
from neurodyn.core.tables.edge_signs import TRUTHS, sign_of, signs_of
from neurodyn.core.tables.labelled import Labelled, fold, only_count
from neurodyn.core.tables.layout import Layout, refuse_keys
from neurodyn.core.tables.sheet import (
    Sheet,
    account,
    is_id,
    is_number,
    whole_number,
    without_numbers,
    words_of,
)
from neurodyn.core.wording import counted, listed

Edge = tuple[object, object, Mapping[str, object]]

_WEIGHT_WORDS = {"weight", "weights", "strength", "synapses", "syn", "conductance", "coupling"}
_WEIGHT_HEADINGS = {"w", "wt", "value", "count", "nbr", "freq", "gain", "synapse count"}
_NEVER_WEIGHTS = re.compile(r"\b([pq] ?val(ue)?|fdr|timestamp|date|year|betweenness|pmids?)\b")
_SELDOM_WEIGHTS = re.compile(r"\b(p|time|delay|distance|length)\b")
_RUNS_BOTH_WAYS = {"directed": False, "undirected": True, "mutual": True, "bidirectional": True}
_BACKWARDS = re.compile(r"^(<--?|\|-)$|(?i:(^|[ _-])by$)")
_ARROWS = {
    "--": True,
    "<->": True,
    "<-->": True,
    "<=>": True,
    "->": False,
    "-->": False,
    "-|": False,
}


def sheet_of_edges(source: str, edges: Iterable[Edge], lines: Sequence[int] = ()) -> Sheet:
    """Edges with attributes as a table. As in NetworkX, a missing `weight` is 1."""
    edges = list(edges)
    keys = list(dict.fromkeys(key for _, _, attributes in edges for key in attributes))

    def cell(attributes: Mapping[str, object], key: str) -> str:
        value = attributes.get(key, 1 if key == "weight" else "")
        return str(int(value) if key == "weight" and isinstance(value, bool | np.bool_) else value)

    cells = np.array(
        [[str(a), str(b), *(cell(attributes, key) for key in keys)] for a, b, attributes in edges],
        dtype=object,
    ).reshape(len(edges), 2 + len(keys))
    return Sheet(
        source,
        cells,
        ["source", "target", *map(str, keys)],
        np.array(lines or range(1, len(edges) + 1)),
        np.arange(1, len(keys) + 3),
        row_word="row" if lines else "edge",
    )


def both_ways(source: str, matrix: sparse.csr_array, names: Sequence[str]) -> sparse.csr_array:
    """An edge may be given in one direction or, with the same weight, in both."""
    twice = matrix.multiply(matrix.T != 0)
    for i, j in zip(*(twice != twice.T).nonzero(), strict=True):
        raise InputError(
            "",
            f"{source} joins {names[i]} and {names[j]} without a direction, but with two weights; "
            "keep one, or read the edges as directed.",
        )
    return sparse.csr_array(matrix + matrix.T - twice)


def _undirected(sheet: Sheet, others: list[int], layout: Layout) -> tuple[int | None, Array]:
    """The column that says which edges run both ways, if there is one, and those edges."""
    every = np.ones(len(sheet.cells), bool)
    if "direction" in layout:
        return None, every & (layout["direction"] == "both")
    for k in others:
        words, heading = _RUNS_BOTH_WAYS, words_of(sheet.heading(k))
        if any(_ARROWS.get(cell) for cell in sheet.distinct(k)):
            words = _ARROWS
        elif heading and heading[-1] in words:  # as in is_directed
            words = words | {cell: true == words[heading[-1]] for cell, true in TRUTHS.items()}
        if any(cell.lower() in words for cell in sheet.distinct(k)):
            for row, cell in enumerate(sheet.cells[:, k]):
                if cell.lower() not in words:
                    raise InputError(
                        "",
                        f"{sheet.place(row, k)} holds {checks.shown(cell)}; write Directed or "
                        'Undirected, or give direction = "forward" or "both".',
                    )
            both = np.array([words[cell.lower()] for cell in sheet.cells[:, k]])
            return None if "-|" in sheet.distinct(k) else k, both
    remarks = sheet.remarks.lower()
    if not re.search(r"(?m)\bundirected\b|\bunordered pair|^%\s*sym\b", remarks):
        return None, ~every
    if re.search(r"\bnot\b.{0,9}undirected", remarks) or (
        re.search(r"\bdirected\b", remarks) and "unordered pair" not in remarks
    ):
        raise InputError(
            "",
            f"{sheet.source} has comments that leave open whether its edges are directed; give "
            'direction = "forward" or "both".',
        )
    return None, every


def heads_weights(heading: str, surely: bool = False) -> bool:
    """`surely` leaves out the headings, such as w, that could as well name a neuron."""
    words = words_of(heading)
    is_short = not surely and " ".join(words) in _WEIGHT_HEADINGS
    return (is_short or not _WEIGHT_WORDS.isdisjoint(words)) and not is_id(heading)


def _headed_weight(sheet: Sheet, others: list[int], layout: Layout) -> int | None:
    if (named := layout.get("weight")) is not None:
        return None if named is False else sheet.find("weight", named)
    found = [k for k in others if words_of(sheet.heading(k)) == ["weight"]] or [
        k
        for k in others
        if heads_weights(sheet.heading(k)) and any(map(is_number, sheet.distinct(k)))
    ]
    if len(found) > 1:
        raise _no_weight(sheet, found)
    return found[0] if found else None


def _no_weight(sheet: Sheet, columns: list[int]) -> InputError:
    return InputError(
        "",
        f"{sheet.source} does not show whether the weights are in "
        f"{listed(map(sheet.title, columns), 6).replace(' and ', ' or ')}; name their column, as in "
        f"weight = {sheet.key(columns[0])}, or give weight = false.",
    )


def _unheaded_weight(sheet: Sheet, others: list[int]) -> int | None:
    """The one column of numbers. Under an unknown heading, whole numbers may be codes or ids."""
    headings = {k: " ".join(words_of(sheet.heading(k))) for k in others}
    numeric = [
        k
        for k in others
        if any(re.match(r"[-+−]?\.?\d", cell) for cell in sheet.distinct(k))
        and not (sheet.header and (is_id(sheet.heading(k)) or sheet.is_mostly_text(k)))
        and not _NEVER_WEIGHTS.search(headings[k])
        and sign_of(sheet.heading(k)) is None
        and not (k == 0 and only_count(sheet.cells[:, 0].tolist()))
    ]
    if not numeric:
        return None
    heading, cells = headings[numeric[0]], sheet.distinct(numeric[0])
    may_be_codes = all(re.fullmatch(r"\d+", cell) for cell in cells)
    if len(numeric) > 1 or (heading and (may_be_codes or _SELDOM_WEIGHTS.search(heading))):
        raise _no_weight(sheet, numeric)
    return numeric[0]


def _numbered(
    sheet: Sheet, ends: tuple[int, int], nodes: Sequence[str], layout: Layout
) -> tuple[list[str], Array]:
    """The neurons, and each edge's ends as positions among them."""
    cells = sheet.cells[:, ends]
    typed = list(dict.fromkeys([*nodes, *cells.ravel().tolist()]))
    for hole in (name for name in typed if name.lower() in ("", "n/a", "#n/a") and not nodes):
        row, k = np.argwhere(cells == hole)[0]
        raise InputError("", f"{sheet.place(row, ends[k])} is empty; name the neuron.")
    spelling = {name: name for name in typed}
    if not nodes and all(map(whole_number, typed)):
        spelling = {name: str(whole_number(name)) for name in typed}
        spelling = dict(sorted(spelling.items(), key=lambda item: int(item[1])))
    elif not layout.get("case_sensitive"):
        first: dict[str, str] = {}
        spelling = {name: first.setdefault(fold(name), name) for name in typed}
        for name in (name for name in typed if spelling[name] != name):
            if "case_sensitive" not in layout:
                raise InputError(
                    "",
                    f"{sheet.source} has both {spelling[name]!r} and {name!r}; give "
                    "case_sensitive = true if they are two neurons, or false if they are one.",
                )
    _refuse_formulas(sheet, typed if not nodes else [])
    names = list(dict.fromkeys(spelling.values()))
    place = {name: k for k, name in enumerate(names)}
    place = {name: place[own] for name, own in spelling.items()}
    return names, np.array([place[cell] for cell in cells.ravel().tolist()], int).reshape(-1, 2)


def _refuse_formulas(sheet: Sheet, names: list[str]) -> None:
    known = set(names)
    for name in (name for name in names if re.search(r"[!&|]| (?i:and|or) |^(?i:not) ", name)):
        operands = set(re.split(r"[!&|()\s]+|\b(?i:and|or|not)\b", name)) - {""}
        if operands and operands <= known:
            raise InputError(
                "",
                f"{sheet.source} holds Boolean rules, such as {checks.shown(name)}, and not "
                "weights; write them as an edge list with signs, and give thresholds.",
            )


def _weights(
    sheet: Sheet, others: list[int], layout: Layout, units: bool
) -> tuple[Array, int | None, int | None]:
    """Each edge's weight, and the columns of weights and of signs."""
    weight = _headed_weight(sheet, others, layout)
    values = None if weight is None else sheet.numbers([weight], units)[:, 0]
    # What is said of the target, as in post_type, is not the edge's sign.
    rest = [k for k in others if k != weight and side_of(sheet.heading(k)) != 1]
    signed = signs_of(sheet, rest, layout, needed=values is None or values.min(initial=0) >= 0)
    sign, signs = signed or (None, np.ones(len(sheet.cells)))
    if weight is None and "weight" not in layout:
        weight = _unheaded_weight(sheet, [k for k in rest if k != sign])
        values = None if weight is None else sheet.numbers([weight], units)[:, 0]
    if values is None or weight is None:
        return signs, None, sign
    if sign is None or values.min(initial=0) >= 0:
        return values * signs, weight, sign
    for row in np.flatnonzero(values * signs < 0).tolist():
        raise InputError(
            "",
            f"{sheet.place(row, weight)} has another sign than {sheet.title(sign)} gives; correct "
            "one of them, or give sign = false.",
        )
    return values * np.abs(signs), weight, sign


def _refuse_hidden_header(sheet: Sheet, ends: tuple[int, int], layout: Layout) -> None:
    """Above nothing but words, a header with unknown headings looks like any other edge."""
    if sheet.header or "header" in layout or len(sheet.cells) < 3:
        return
    first = sheet.cells[0]
    own = {without_numbers(first[k]) for k in ends}
    recurs = any(without_numbers(name) in own for name in sheet.cells[1:, ends].flat)
    if not recurs and not any(is_number(cell) or sign_of(cell) for cell in first):
        raise InputError(
            "",
            f"{sheet.source}, row {sheet.row_numbers[0]} may be a header, or an edge from "
            f"{first[ends[0]]!r} to {first[ends[1]]!r}; give header = true or header = false.",
        )


def _described(
    sheet: Sheet, ends: Sequence[int], undirected: Array, neurons: int, roles: dict[str, int | None]
) -> str:
    """What was read. `roles` gives the column that each was taken from, if any."""
    source, target = map(sheet.title, ends)
    way = (
        f"both ways between {source} and {target}"
        if undirected.all()
        else f"from {source} to {target}"
    )
    said = [f"{counted(len(undirected), 'edge')} {way} among {counted(neurons, 'neuron')}"]
    if undirected.any() and not undirected.all():
        said.append(f"of which {undirected.sum():,} run both ways")
    uses = [f"{role} from {sheet.title(k)}" for role, k in roles.items() if k is not None]
    return ", ".join([*said, *(uses or ["each of weight 1"])])


def edge_list(
    sheet: Sheet, layout: Layout, nodes: Sequence[str] = (), units: bool = False
) -> Labelled:
    """`nodes` are the neurons in order, where the file lists them apart from the edges."""
    refuse_keys(layout, ["columns", "labels"], "an edge list")
    checks.choice("direction", layout.get("direction", "forward"), ("forward", "both"))
    ends = ends_of(sheet, layout)
    others = [k for k in range(sheet.width) if k not in ends]
    if "source" not in layout and any(
        _BACKWARDS.search(c) for k in others for c in sheet.distinct(k)
    ):
        raise InputError(
            "",
            f"{sheet.source} has edges that are written backwards, by <- or 'by'; turn them round "
            f"or, if all are, give "
            f"source = {sheet.key(ends[1])}, target = {sheet.key(ends[0])}.",
        )
    kind, undirected = _undirected(sheet, others, layout)
    names, pairs = _numbered(sheet, ends, nodes, layout)
    _refuse_hidden_header(sheet, ends, layout)
    weights, weight, sign = _weights(sheet, [k for k in others if k != kind], layout, units)

    # Regulatory lists repeat an edge for each piece of evidence.
    once = layout.get("repeats", "once" if weight is None and sign is not None else "add") == "once"
    kept = np.ones(len(pairs), bool)
    if once:
        kept[:] = False
        kept[np.unique(np.c_[pairs, weights, undirected], axis=0, return_index=True)[1]] = True

    def matrix(chosen: Array) -> sparse.csr_array:
        entries = weights[chosen & kept], tuple(pairs[chosen & kept].T[::-1])
        return sparse.csr_array(entries, shape=(len(names),) * 2)

    total = matrix(~undirected) + both_ways(sheet.source, matrix(undirected), names)
    total.eliminate_zeros()
    said = _described(sheet, ends, undirected, len(names), roles={"weights": weight, "signs": sign})
    findings = account(
        sheet.source,
        said,
        [*sheet.left_out, *sheet.described([k for k in others if k not in (kind, weight, sign)])],
    )
    repeated = []
    if not kept.all():
        repeated.append(f"{counted(int(np.sum(~kept)), 'repeated edge')} counted once")
    if adding := int(kept.sum()) - len(np.unique(pairs[:, 0] * len(names) + pairs[:, 1])):
        repeated.append(f"{counted(adding, 'edge')} added to another of the same pair")
    if repeated:
        findings = (f"{findings[0][:-1]}, with {listed(repeated)}.", *findings[1:])
    return Labelled(total, names, names, findings=findings)

"""Which columns of an edge list hold the sources and the targets."""

from collections.abc import Iterable, Sequence

from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_signs import sign_of
from neurodyn.core.tables.labelled import fold
from neurodyn.core.tables.layout import Layout
from neurodyn.core.tables.sheet import Sheet, is_number, is_word, words_of

_SOURCES = {"source", "src", "from", "pre", "presynaptic", "regulator", "tf", "origin", "sender"}
_TARGETS = {"target", "tgt", "dst", "dest", "destination", "to", "post", "postsynaptic", "receiver"}
_SIDES = dict.fromkeys([*_SOURCES, "upstream"], 0) | dict.fromkeys([*_TARGETS, "downstream"], 1)
_PAIRS = (("1", "2"), ("0", "1"), ("a", "b"), ("u", "v"))  # as in Gene1 and Gene2
_OF_A_NAME = {"id", "name", "node", "neuron", "cell", "gene", "root", "body", "pt", "label"}


def side_of(heading: str) -> int | None:
    """0 if the heading speaks of sources first, and 1 if of targets."""
    sides = (_SIDES.get(word.removesuffix("s")) for word in words_of(heading))
    return next((side for side in sides if side is not None), None)


def _headed(headings: Sequence[str], side: int) -> list[int]:
    """Columns headed as that side. "pre" or "pre_id" comes before "pre_type"."""
    found = [k for k, heading in enumerate(headings) if side_of(heading) == side]
    extra = {k: [w for w in words_of(headings[k]) if side_of(w) is None] for k in found}
    bare = [k for k in found if not extra[k]]
    return bare or [k for k in found if _OF_A_NAME.issuperset(extra[k])][:1] or found[:1]


def are_indices(headings: Iterable[str]) -> bool:
    """As i and j, which say nothing of the direction, since w_ij is read both ways."""
    return {heading.lower() for heading in headings} in (
        {"i", "j"},
        {"row", "col"},
        {"row", "column"},
    )


def named_ends(headings: Sequence[str]) -> bool:
    return all(_headed(headings, side) for side in (0, 1))


def paired_ends(headings: Sequence[str]) -> tuple[int, int] | None:
    """Two columns whose headings differ only as 1 and 2, or A and B."""
    place = {tuple(words_of(heading)): k for k, heading in enumerate(headings)}
    for words, k in place.items():
        for first, second in _PAIRS:
            if words[-1:] == (first,) and not (len(words) == 1 and first.isdecimal()):
                other = place.get((*words[:-1], second))
                if other is not None and not {(*words[:-1], "3"), (*words[:-1], "c")} & set(place):
                    return k, other
    return None


def heads_edges(row: Sequence[str]) -> bool:
    """Whether a row is the header of an edge list."""
    if len(row) > 50 or any(map(is_number, row)):
        return False
    pair = paired_ends(row)
    # G1 and G2 are more likely two genes, and A and B two neurons.
    spelt_out = pair is not None and len(words_of(row[pair[0]])[0]) > 3
    words = [" ".join(words_of(cell)) for cell in row]
    one_side = any(word.removesuffix("s") in _SIDES for word in words) and "gene" in words
    return named_ends(row) or spelt_out or one_side


def name_columns(sheet: Sheet) -> list[int]:
    """The columns that hold mostly words, other than signs."""
    sample = sheet.cells[:: len(sheet.cells) // 200 + 1]
    return [
        k
        for k in range(sheet.width)
        if 2 * sum(is_word(cell) and sign_of(cell) is None for cell in sample[:, k]) > len(sample)
    ]


def _unheaded(sheet: Sheet) -> tuple[int, int] | None:
    """The two columns of names, or of several the first and the one that shares its names."""
    names = name_columns(sheet)
    if len(names) > 2:
        first = set(map(fold, sheet.distinct(names[0])))
        sharing = [k for k in names[1:] if not first.isdisjoint(map(fold, sheet.distinct(k)))]
        return (names[0], sharing[0]) if len(sharing) == 1 else None
    if len(names) < 2:
        names = [k for k in range(sheet.width) if not sheet.header or sheet.heading(k)][:2]
    return (names[0], names[1]) if len(names) == 2 else None


def ends_of(sheet: Sheet, layout: Layout) -> tuple[int, int]:
    headings = sheet.header or []
    sources = (
        [sheet.find("source", layout["source"])] if "source" in layout else _headed(headings, 0)
    )
    targets = (
        [sheet.find("target", layout["target"])] if "target" in layout else _headed(headings, 1)
    )
    if "source" in layout and "target" not in layout:
        targets = [k for k in targets if k not in sources]
    if "target" in layout and "source" not in layout:
        sources = [k for k in sources if k not in targets]
    if not (sources and targets) and (usual := paired_ends(headings) or _unheaded(sheet)):
        if sources or targets:  # one end is known, and the other stands beside it
            rest = [k for k in usual if k not in (sources or targets) and usual[1] == usual[0] + 1]
            sources, targets = sources or rest, targets or rest
        elif not are_indices(map(sheet.heading, usual)):
            sources, targets = [usual[0]], [usual[1]]
    if len(sources) != 1 or len(targets) != 1 or sources == targets:
        raise InputError(
            "",
            f"{sheet.source} does not show which two columns hold the ends of its edges; name "
            f"them, as in source = {sheet.key(0)}, target = {sheet.key(min(1, sheet.width - 1))}.",
        )
    return sources[0], targets[0]

"""Recognise the op-amps in a flat list of parts, by their wiring."""

from collections import defaultdict
from dataclasses import dataclass
from types import NoneType

from neurodyn.circuit.spice.parts import CAPACITOR, CURRENT, VOLTAGE, Part, terms_within
from neurodyn.core.expressions.sums import Sum, Unit
from neurodyn.core.signals import Signal


@dataclass(frozen=True)
class Instance:
    """One op-amp in a flat list of parts, as indices into that list."""

    members: tuple[int, ...]
    input_stage: int
    offset_source: int
    offset: float


def _instance(parts: list[Part], members: list[int]) -> Instance | None:
    def reads(k: int) -> set[str]:
        return {term for term in terms_within(parts[k].law) if isinstance(term, str)}

    def own(kind: str, law: type) -> list[int]:
        return [k for k in members if parts[k].kind == kind and isinstance(parts[k].law, law)]

    poles, offsets = own(CAPACITOR, NoneType), own(VOLTAGE, Signal)
    currents, buffers = own(CURRENT, Sum), own(VOLTAGE, Sum)
    if [*map(len, (poles, offsets, currents, buffers))] != [1, 1, 2, 1]:
        return None
    pole, source = parts[poles[0]].plus, parts[offsets[0]]
    stage, rails = sorted(currents, key=lambda k: reads(k) == {pole})
    wired = reads(rails) == reads(buffers[0]) == {pole} and source.plus in reads(stage)
    limited = all(any(isinstance(t, Unit) for t in terms_within(parts[k].law)) for k in currents)
    assert isinstance(source.law, Signal)
    if not (wired and limited) or source.law.changes:
        return None
    return Instance(tuple(members), stage, offsets[0], float(source.value * source.law(0.0)))


def instances(parts: list[Part]) -> list[Instance]:
    """The subcircuits that are wired as `OpAmp.subcircuit` is, whatever they and their parts are called."""
    by_path: dict[str, list[int]] = defaultdict(list)
    for k, part in enumerate(parts):
        by_path[part.name.rpartition(".")[0]].append(k)
    found = (_instance(parts, own) for path, own in by_path.items() if path and len(own) in (6, 7))
    return [one for one in found if one]

"""States as they stand in findings and legends."""

from collections.abc import Sequence

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.errors import SolverError
from neurodyn.core.model import System
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.real import RealSystem

_MOST_VALUES, _MOST_SIGNS = 6, 40  # in the text of a state


def _tidy(states: Array, scale: Array | float) -> Array:
    """Rounding noise becomes zero. Each state's own scale says what that is."""
    largest = np.abs(states).max(axis=-1, keepdims=True, initial=0)
    return np.where(np.abs(states) <= np.maximum(1e-9 * scale, 1e-15 * largest), 0, states)


def _signs(automaton: Automaton, state: Array) -> str:
    off, on = "-+" if automaton.low else "01"
    return "".join(np.where(state == 1, on, off))


def _by_name(system: System, state: Array, shown: Sequence[int], digits: int, rest: str) -> str:
    values = (f"{system.names[i]} = {state[i]:.{digits}g}" for i in shown)
    return f"({', '.join([*values, rest])})"


def state_text(system: System, state: Array, scale: Array | float = 0.0, digits: int = 4) -> str:
    """An automaton's state as a row of signs or digits, and a real one as a tuple."""
    if isinstance(system, Automaton):
        return _signs(system, state[:_MOST_SIGNS]) + ("…" if len(state) > _MOST_SIGNS else "")
    tidy = _tidy(state, scale)[: system.size - system.hidden]
    if len(tidy) > _MOST_VALUES and not tidy[:_MOST_VALUES].any():
        if not len(active := np.flatnonzero(tidy)):
            return "(all 0)"
        return _by_name(
            system, tidy, active[:3].tolist(), digits, "…" if len(active) > 3 else "the rest 0"
        )
    values = [f"{value:.{digits}g}" for value in tidy[:_MOST_VALUES]]
    return f"({', '.join([*values, '…'] if len(tidy) > _MOST_VALUES else values)})"


def state_texts(system: System, states: Array, scale: Array | float = 0.0) -> list[str]:
    """Texts that tell these states apart: with more digits, or by naming where they differ."""
    texts = [state_text(system, state, scale) for state in states]
    given = len(system.given_names)
    tidy = _tidy(np.asarray(states, dtype=float), scale)[:, :given]
    for digits in (4, 7, 10, 13):
        if not (twins := [k for k, text in enumerate(texts) if texts.count(text) > 1]):
            break
        spelt = np.char.mod(f"%.{digits}g", tidy)
        for k in twins:
            texts[k] = state_text(system, states[k], scale, digits)
            apart = (spelt != spelt[k])[[other for other in twins if other != k]]
            telling = np.unique(np.argmax(apart, axis=1)[apart.any(axis=1)])
            if len(telling) and telling[-1] >= _MOST_VALUES:
                texts[k] = _by_name(system, tidy[k], telling.tolist(), digits, "…")
    return texts


def named_state(system: System, state: Array) -> str:
    """The first states with their names, as in "x = 1, y = 2"."""
    names = system.given_names
    values = [
        f"{name} = {value:.4g}" for name, value in zip(names[:_MOST_VALUES], state, strict=False)
    ]
    return ", ".join(values) + (", …" if len(names) > _MOST_VALUES else "")


def outside_domain(system: RealSystem, fault: object, when: str, x: Array) -> SolverError:
    return SolverError(
        f"At {when}, where {named_state(system, x)}, {fault}. Change the start or the equations, "
        "so that the state stays where they are defined."
    )

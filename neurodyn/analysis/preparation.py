"""Make any real system into one that does not depend on time or on its own past."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neurodyn.core.checks import Array
from neurodyn.core.delay import with_delay_line
from neurodyn.core.driven import common_period, stroboscopic
from neurodyn.core.errors import InputError
from neurodyn.core.real_runs import depends_on_time
from neurodyn.core.scales import scales_of
from neurodyn.core.swarm import Follower
from neurodyn.core.systems import Flow, RealSystem, system_of

MOST_STATES = 2000  # every attractor may need the Jacobian's eigenvalues


def changing_input() -> InputError:
    return InputError(
        "",
        "This is not defined while the input changes with time; "
        "make the input constant, or simulate instead.",
    )


def real_system_of(model: object) -> RealSystem:
    system = system_of(model)
    if not isinstance(system, RealSystem):
        raise InputError(
            "", "This needs real-valued states, and an automaton has none; use basins."
        )
    return system


@dataclass(frozen=True, eq=False)
class Prepared:
    follower: Follower
    enter: Callable[[Array], Array]  # from starts at time 0 to states of the follower's system


def prepare(
    system: RealSystem, bounds: Array | None = None, starts: Array | None = None, sections: int = 4
) -> Prepared:
    """Noise is left out, a delay becomes a line of states, and a periodic drive its stroboscopic map."""
    given = len(system.given_names)
    if isinstance(system, Flow) and system.noise is not None:
        system = system.replace(noise=None, notes=[*system.notes, "The noise is left out here."])
    if isinstance(system, Flow) and system.delay:
        system = with_delay_line(system, sections).replace(notes=system.notes)
    if not 0 < system.size <= MOST_STATES:
        raise InputError(
            "",
            f"This analysis takes 1 to {MOST_STATES:,} real states, and the model has "
            f"{system.size:,}; simulate it instead.",
        )
    lead_in: Callable[[Array], Array] = np.asarray
    if any(source.steady_from > 0 for source in system.inputs):
        common_period(system.inputs)
        if not isinstance(system, Flow):
            raise changing_input()
        strobe, lead_in = stroboscopic(system)
        system = strobe.replace(hidden_start=system.hidden_start)
    held = system.holding(np.array([source(0.0) for source in system.inputs]))
    if bounds is not None and system.hidden:
        bounds = np.vstack([bounds, system.bounds[given:]])
    scales = scales_of(held, bounds, starts)
    if depends_on_time(held, scales.centre + 0.3 * scales.size, scales.slow):
        raise changing_input()
    return Prepared(Follower(held, scales), lambda rows: lead_in(held.completed(rows)))

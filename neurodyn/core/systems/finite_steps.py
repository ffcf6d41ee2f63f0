"""A flow taken in finite steps."""

from neurodyn.core import checks
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.systems.real import Flow, Map, system_of


def stepped(model: Model, step: float) -> Map:
    """The finite-step version of a flow by Euler's method, x[k+1] = x[k] + step·x'.

    It approaches the flow as the step shrinks, and goes unstable when the step is too large. A
    Python rule is taken not to depend on time.
    """
    flow = system_of(model)
    if not isinstance(flow, Flow):
        raise InputError("step", "applies to flows, and this model already moves in steps.")
    if flow.delay or flow.noise is not None:
        raise InputError(
            "step", "applies to flows with no delay and no noise; remove one or the other."
        )
    step = checks.number("step", step, positive=True)
    return Map(
        flow.dynamics.euler_step(step),
        names=flow.names,
        bounds=flow.bounds,
        start=flow.start,
        signals=flow.signals,
        energy=flow.energy,
        state_unit=flow.state_unit,
        hidden=flow.hidden,
        angles=flow.angles,
        groups=flow.groups,
        reader=flow.reader,
        notes=flow.notes,
        step=step,
    )

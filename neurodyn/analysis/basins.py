"""Where a network settles, and from which starts."""

from collections.abc import Sequence
from dataclasses import replace

from neurodyn.analysis.attractors import Details
from neurodyn.analysis.automata.basins import automaton_basins
from neurodyn.analysis.basin_result import Basins
from neurodyn.analysis.flows.basins import Starts, flow_basins, grid_starts, sampled_starts
from neurodyn.analysis.flows.judge.fates import Question
from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.model import Model
from neurodyn.core.systems.automaton import Automaton
from neurodyn.core.systems.finite_steps import stepped
from neurodyn.core.systems.real import system_of
from neurodyn.core.tables.labelled import by_name


def basins(
    model: Model,
    *,
    method: str | None = None,
    samples: int | None = None,
    grid: int | None = None,
    starts: Values = None,
    bounds: Values = None,
    axes: Sequence[int | str] | None = None,
    through: Values = None,
    until: float | None = None,
    step: float | None = None,
    edges: bool = False,
    band: float = 0.02,
    tolerance: float = 1e-6,
    seed: int = 0,
) -> Basins:
    """Find a model's attractors and the share of starts that ends in each.

    An automaton's states are all listed (`method` = "exhaustive") up to 26 neurons by default and
    30 on request, or 20 under random update. Otherwise the starts are `samples` random ones, given
    `starts`, or a `grid` with that many points per axis. A grid spans `bounds` in the two states
    named by `axes`, and keeps the others at `through`, by default the middle of the bounds.

    A start is followed for at most `until`. `step` analyses a flow's finite-step map instead.
    `tolerance` is the integration error per step, and `band` defines settling time. `edges`
    adds the smallest kick found that takes each attractor out of its basin.

    >>> from neurodyn import Continuous
    >>> found = basins(Continuous([[0, 1], [1, 0]], gain=2), grid=20)
    >>> [attractor.kind for attractor in found.attractors], found.boundary
    (['fixed_point', 'fixed_point'], 20)
    """
    system = system_of(model) if step is None else stepped(model, step)
    seed = checks.count("seed", seed, 0)
    if method is not None:
        checks.choice("method", method, ("exhaustive", "sample"))
    sources = {"samples": samples, "grid": grid, "starts": starts}
    chosen = [key for key, value in sources.items() if value is not None]
    if len(chosen) > 1:
        raise InputError(chosen[0], f"and {chosen[1]} both choose the starts; keep one.")
    samples = None if samples is None else checks.count("samples", samples)
    names = system.given_names
    if starts is not None:
        starts = checks.rows("starts", by_name("starts", starts, names, "columns"), len(names))
    if grid is None:
        checks.refuse_given(
            {"axes": axes, "through": through}, "places a grid; add `grid` or remove it."
        )

    if isinstance(system, Automaton):
        checks.refuse_given(
            {"grid": grid, "bounds": bounds}, "needs real states; use samples or starts."
        )
        steps = None if until is None else checks.count("until", until)
        if edges:
            raise InputError(
                "edges", "is for real states; an automaton's radii come from `recall` on a memory."
            )
        found = automaton_basins(
            system, method=method, samples=samples, starts=starts, until=steps, seed=seed
        )
        return _named(model, found)

    if method == "exhaustive":
        raise InputError(
            "method", "= exhaustive lists an automaton's states; use a grid or samples."
        )
    if not 1e-13 <= (tolerance := checks.number("tolerance", tolerance)) <= 1e-3:
        raise InputError("tolerance", f"must be from 1e-13 to 1e-3, got {tolerance}; change it.")
    band = checks.share("band", band)
    until = checks.optional_positive("until", until)
    box = None if bounds is None else system.box_of(bounds)
    if starts is not None:
        chosen_starts = Starts(starts)
    elif grid is not None:
        chosen_starts = grid_starts(system, box, checks.count("grid", grid, 2), axes, through)
    else:
        chosen_starts = sampled_starts(system, box, samples, seed)
    question, kicks = Question(box, until, tolerance), checks.flag("edges", edges)
    return _named(model, flow_basins(system, chosen_starts, question, band, kicks))


def _named(model: Model, found: Basins) -> Basins:
    """With whatever the model calls each attractor, as a memory does its patterns."""
    plain = found.attractors.describe

    def describe(index: int) -> tuple[Array, Details]:
        states, details = plain(index)
        return states, {**details, **model.identify(states)}

    unreached = () if found.unreached is None else found.unreached[:3]
    names = list(filter(None, (model.identify(state[None]).get("name") for state in unreached)))
    return replace(
        found, attractors=replace(found.attractors, describe=describe), unreached_names=names
    )

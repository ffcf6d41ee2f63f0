"""Follow the gap between a run and each wall as a state of its own.

A wall is a plane normal·x = 1 that no run crosses. A share can come within 1e-100 of the wall x = 1
and return, but the floats beside 1 lie 1e-16 apart. So a solver is given the gap 1 − normal·x too,
which it follows as it does a population. The rule itself never sees a gap much below `_FLOOR`. That
close to the wall the gap's rate is in proportion to the gap, and is scaled down to the true one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.core.checks import Array
from neurodyn.core.expressions.tracing import around
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.systems.real import RealSystem
from neurodyn.core.systems.scales import Scales

_FLOOR = 1e-8  # where the rounding of a gap and the curvature of the rule are equally small
# Between two stretches of a run there is only x. Gaps from this one up to _FLOOR are then codes for
# all smaller gaps, down to _DEEPEST e-folds below the floor.
_LEAST_CODE, _DEEPEST = 0.55e-8, 1e9
_FLOOR_IN_MAP = 1e-6
_LINEAR, _BLURRED = (
    1e-5,
    1e-12,
)  # the error that a map's lifts may leave, and a gap that is mostly rounding
_ON_WALL = 1e-5  # the gap within which a feed is measured on the wall itself
_ROUNDING = 1e-15  # of a gap, within which a state is on the wall

Wrapper = Callable[[Callable[[Array], Array], Array], Array]
S = TypeVar("S", bound=RealSystem)


def _lift(gaps: Array, floors: Array | float) -> Array:
    """What keeps gaps above their floors, smoothly. It is next to nothing for a wide one."""
    lift: Array = floors / (1 + (gaps / floors) ** 2)
    return lift


def _unrounded(rule: Callable[[Array], Array], x: Array, floors: Array) -> Array:
    shown = [
        one + _lift(one, floor) if floor else one for one, floor in zip(x, floors, strict=True)
    ]
    parts = zip(rule(np.stack(shown)), x, shown, floors, strict=True)
    return np.stack([value * (one / seen) if floor else value for value, one, seen, floor in parts])


def _wrapped(system: S, function: Wrapper, size: int, **changes: object) -> S:
    """With function(rule, y) as its rule. That is traced, if the system's own is a form."""
    own, is_flow = system.dynamics, system.is_flow

    def in_python(*given: Array) -> ArrayLike:
        assert isinstance(own, PythonRule)
        time, y, *past = given if is_flow else (np.zeros(()), *given)
        return function(lambda x: own(float(time), x, *(p[: own.size] for p in past)), y)

    rule = PythonRule(in_python, size, is_flow, takes_past=system.delay > 0, inputs=own.inputs)
    wrapped = system.replace(rule=rule, **changes)
    if not system.form:
        return wrapped
    return wrapped.with_form(*around(system.form, system.tapped, size, function))


def _gap_text(system: RealSystem, normal: Array) -> str:
    unit = 1 / np.abs(normal).max()
    terms = (
        f" {'−' if factor > 0 else '+'} {f'{abs(factor):.12g}·'.removeprefix('1·')}{name}"
        for name, factor in zip(system.names, normal * unit, strict=False)
        if factor
    )
    return f"{unit:.12g}{''.join(terms)}"


@dataclass(frozen=True, eq=False)
class Walls:
    """A row of `normals` for each wall. It may be shorter than the state.

    Walls that have a state in common are parallel.

    Those that are `fed` have a trickle across them, such as mutation, which keeps a tiny gap open.

    A map's formula may lose a tiny population in rounding, as H − H·exp(−P) does. Such states have
    `floors`, and their wall at zero is treated like the others, with the state itself as its gap.
    """

    normals: Array
    fed: Array
    floors: Array | None = None
    sides: Array | float = 1.0  # the sign of each gap where runs start, and so of its lift
    _rules: dict[Rule, RealSystem] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.normals)

    @property
    def _width(self) -> int:
        return int(self.normals.shape[1])

    @property
    def _touched(self) -> Array:
        return np.where(self.normals != 0, 1.0, 0.0)

    def gaps(self, x: Array) -> Array:
        """As the floats have them, at one state or at rows."""
        gaps: Array = 1 - x[..., : self._width] @ self.normals.T
        return gaps

    def room(self, x: Array) -> Array:
        """How far each state may move alone before it meets a wall."""
        room, gaps = np.full(x.shape, np.inf), np.abs(self.gaps(x))
        for k, normal in enumerate(self.normals):
            own = np.flatnonzero(normal)
            room[..., own] = np.minimum(room[..., own], gaps[..., [k]] / np.abs(normal[own]))
        return room

    def _moved(self, x: Array, closer: Array) -> Array:
        """So much closer to each wall. States are scaled, so one that is zero or tiny stays so."""
        factors = 1 + closer @ self._touched
        return np.concatenate([x[..., : self._width] * factors, x[..., self._width :]], axis=-1)

    def with_gaps(self, x: Array) -> Array:
        """States, which may be coded, followed by their true gaps."""
        if not len(self):
            return x
        gaps = self.gaps(x)
        true = np.where(np.abs(gaps) < _ROUNDING, 0.0, gaps)
        if (coded := (np.abs(gaps) > _LEAST_CODE) & (np.abs(gaps) < _FLOOR)).any():
            from neurodyn.kernels.flows.depths import value_at  # Numba is slow to import

            shares = (_FLOOR - np.abs(gaps[coded])) / (_FLOOR - _LEAST_CODE)
            levels = np.log(_FLOOR) - np.expm1(shares * np.log(_DEEPEST))
            true[coded] = np.copysign(list(map(value_at, levels)), gaps[coded])
        return np.concatenate([self._moved(x, gaps - true), true], axis=-1)

    def _having(self, y: Array, gaps: Array) -> Array:
        """The states in y, moved to have those of these gaps that are small."""
        if not len(self):
            return y
        x = y[..., : y.shape[-1] - len(self)]
        return self._moved(x, np.where(np.abs(gaps) < 100 * _FLOOR, self.gaps(x) - gaps, 0.0))

    def states(self, y: Array) -> Array:
        """Without their gaps, and as nearly true as floats allow."""
        return self._having(y, y[..., y.shape[-1] - len(self) :])

    def coded(self, y: Array) -> Array:
        """The same for a run that is to go on from there."""
        gaps = y[..., y.shape[-1] - len(self) :].copy()
        if (deep := (np.abs(gaps) < _FLOOR) & (gaps != 0)).any():
            from neurodyn.kernels.flows.depths import level_of

            depths = np.log(_FLOOR) - np.array(list(map(level_of, gaps[deep])))
            shares = (np.log1p(depths) / np.log(_DEEPEST)).clip(max=0.999)
            gaps[deep] = np.copysign(_FLOOR - shares * (_FLOOR - _LEAST_CODE), gaps[deep])
        return self._having(y, gaps)

    def sizes(self, size: Array) -> Array:
        """With those of the gaps."""
        return np.append(size, np.abs(self.normals) @ size[: self._width])

    def _box(self, bounds: Array) -> Array:
        """With the bounds of the gaps."""
        reach = self.sizes(np.ptp(bounds, axis=1) / 2)[len(bounds) :]
        gaps = self.gaps(bounds.mean(axis=1))[:, None] + np.outer(reach, [-1, 1])
        return np.vstack([bounds, gaps])

    def scales(self, scales: Scales) -> Scales:
        n = len(scales.size)
        return scales.extended(
            self._box(scales.bounds)[n:], self.sizes(scales.size)[n:], self.gaps(scales.centre)
        )

    def _feeds(self, rule: Callable[[Array], Array], x: Array, gaps: Array, is_flow: bool) -> Array:
        """The rates of the gaps, or their next values, on those fed walls that are near."""
        if not self.fed.any():
            return np.zeros(len(self))
        own, on = x[: self._width], self.fed / (1 + (gaps / _ON_WALL) ** 8)
        # A wall of one state is met with no rounding, which would drown the feed.
        alone = np.count_nonzero(self.normals, axis=1, keepdims=True) == 1
        levels = alone * self.normals / np.sum(self.normals**2, axis=1, keepdims=True)
        factors = 1 - on @ (alone * self._touched) + (on * gaps) @ (~alone * self._touched)
        values = rule(np.concatenate([own * factors + on @ levels, x[self._width :]]))
        feeds: Array = self.fed * ((not is_flow) - self.normals @ values[: self._width])
        return feeds

    def _shown(self, x: Array, gaps: Array, lifts: Array) -> Array:
        """The states with their gaps lifted. Far beyond a wall, the rounding of its gap must move nothing."""
        return self._moved(x, (self.gaps(x) - gaps - lifts) / (1 + gaps**2))

    def _step(self, rule: Callable[[Array], Array], y: Array) -> Array:
        """A map's next states and gaps.

        A next gap is a difference from 1, so it needs a higher floor. Two lifts cancel what that adds.
        """
        x, gaps = y[: -len(self)], y[-len(self) :]
        feeds, lifts = (
            self._feeds(rule, x, gaps, is_flow=False),
            self.sides * _lift(gaps, _FLOOR_IN_MAP),
        )

        def lifted(lifts: Array) -> Array:
            values = rule(shown := self._shown(x, gaps, lifts))
            following = feeds + gaps / self.gaps(shown) * (self.gaps(values) - feeds)
            return np.concatenate([values, following])

        extrapolated: Array = 2 * lifted(lifts) - lifted(2 * lifts)
        return extrapolated

    def _rates(self, rule: Callable[[Array], Array], y: Array) -> Array:
        """Of a flow's states and gaps."""
        x, gaps = y[: -len(self)], y[-len(self) :]
        values = rule(shown := self._shown(x, gaps, self.sides * _lift(gaps, _FLOOR)))
        shares, feeds = gaps / self.gaps(shown), self._feeds(rule, x, gaps, is_flow=True)
        # What the floor adds to a gap's rate is taken out again, of the states and of the other gaps.
        # The terms are arranged so that a gap and its state can never drift apart exponentially.
        own, touched = x[: self._width], self._touched
        opening = -(self.normals @ values[: self._width]) - feeds
        excess = opening * (1 - shares) / (1 + gaps**2)
        parallel = (touched @ touched.T > 0) - np.eye(len(self))
        across = (self.normals @ own) * (parallel @ excess)
        rates = values[: self._width] + own * (excess @ touched)
        of_gaps = feeds + shares * (opening - across) + gaps * (1 + gaps) * excess
        return np.concatenate([rates, values[self._width :], of_gaps])

    def texts(self, system: RealSystem) -> list[str]:
        """The gaps as formulas."""
        return [_gap_text(system, normal) for normal in self.normals]

    def first_leap(self, y: Array) -> tuple[int, int] | None:
        """The first row of a map's run, and its wall, that a step reached with its gap unresolved.

        It came from under the floor and went too far for that to be linear; or it landed within
        rounding of the wall, and then left.
        """
        gaps, seen = y[:, y.shape[1] - len(self) :], self.gaps(y)
        leaves = np.logical_or.accumulate(np.abs(seen[::-1]) > _LINEAR)[::-1]
        shown = np.maximum(np.abs(gaps[:-1]), _FLOOR_IN_MAP)
        landed = (np.abs(gaps[1:]) * shown < _BLURRED * np.abs(gaps[:-1])) & leaves[1:]
        leaps = np.argwhere((np.abs(seen - gaps)[1:] > _LINEAR) | landed)
        return (int(leaps[0, 0]) + 1, int(leaps[0, 1])) if len(leaps) else None

    def within(self, system: S) -> S:
        """The system with the gaps as its last states."""
        if not len(self) and self.floors is None:
            return system
        if system.dynamics not in self._rules:
            self._rules[system.dynamics] = self._widened(system)
        return self._rules[system.dynamics]  # type: ignore[return-value]

    def _widened(self, system: S) -> S:
        if self.floors is not None:
            system = _wrapped(system, partial(_unrounded, floors=self.floors), system.size)
        if not len(self):
            return system
        return _wrapped(
            system,
            self._rates if system.is_flow else self._step,
            system.size + len(self),
            names=[*system.names, *self.texts(system)],
            hidden=system.hidden + len(self),
            noise=None if system.noise is None else np.pad(system.noise, (0, len(self))),
            bounds=None if system.bounds is None else self._box(system.bounds),
            start=None,
            hidden_start=None,
            reader=None,
            signals=(),
        )


NO_WALLS = Walls(np.zeros((0, 0)), np.zeros(0, dtype=bool))

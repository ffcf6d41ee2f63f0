"""Delays as a line of hidden states, which makes their flow an ordinary one.

Each section of the line holds its stretch of the past as Legendre coefficients. Their sum is the
value that leaves it, which is a Padé approximant of order 9 to that stretch of delay. A tap that
lies within a section reads its polynomial there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from neurodyn.core.checks import Array, Sparse
from neurodyn.core.forms.affine import linear, stacked
from neurodyn.core.forms.blocks import picks
from neurodyn.core.forms.form import Form
from neurodyn.core.forms.rules import PythonRule, Rule
from neurodyn.core.forms.taps import Taps
from neurodyn.core.systems.real import Flow, RealSystem
from neurodyn.core.systems.scales import Scales

_ORDER = 5  # Legendre coefficients in each section
_MOST_EXACT = 4  # different delays, up to which each ends a section
_SHORTER = 4.0  # the factor between the stretches of the line where there are more


@dataclass(frozen=True, eq=False)
class DelayLine:
    """The past of the states that are tapped. Each stretch between delays has `sections` sections."""

    flow: RealSystem
    sections: int

    @property
    def _taps(self) -> Taps:
        assert self.flow.tapped
        return self.flow.tapped

    @cached_property
    def sources(self) -> Array:
        return np.unique(self._taps.sources)

    @cached_property
    def edges(self) -> Array:
        """Of the sections, as times ago."""
        ends = np.unique(self._taps.delays)
        if len(ends) > _MOST_EXACT:
            count = min(int(np.log(ends[-1] / ends[0]) / np.log(_SHORTER)), _MOST_EXACT - 1)
            ends = ends[-1] / _SHORTER ** np.arange(count, -1, -1)
        places = np.arange(len(ends) * self.sections + 1) / self.sections
        return np.asarray(np.interp(places, np.arange(len(ends) + 1), [0, *ends]))

    @property
    def length(self) -> int:
        """The hidden states for each source."""
        return (len(self.edges) - 1) * _ORDER

    def _by_source(self, matrix: Array | Sparse, of_states: bool = False) -> Sparse:
        count = len(self.sources)
        each = picks(self.sources, self.flow.size) if of_states else sparse.eye_array(count)
        return sparse.csr_array(sparse.kron(sparse.csr_array(matrix), each))

    def _rates(self) -> Sparse:
        """Of the hidden states, from all states."""
        k, speeds = np.arange(_ORDER), 1 / np.diff(self.edges)
        inflow = (2 * k + 1) * (-1.0) ** k
        within = (2 * k + 1)[:, None] * np.where(
            k[:, None] > k, -((-1.0) ** (k[:, None] - k)), -1.0
        )
        line = sparse.kron(sparse.diags_array(speeds), within) + sparse.kron(
            sparse.csr_array(np.diag(speeds[1:], -1)), np.outer(inflow, np.ones(_ORDER))
        )
        entry = np.pad(speeds[0] * inflow, (0, self.length - _ORDER))[:, None]
        return sparse.hstack([self._by_source(entry, True), self._by_source(line)], format="csr")

    def _with_taps(self) -> Sparse:
        """The flow's own states and its taps, from all states."""
        taps, n, count = self._taps, self.flow.size, len(self.sources)
        section = self.edges.searchsorted(taps.delays * (1 - 1e-12)) - 1
        share = (taps.delays - self.edges[section]) / np.diff(self.edges)[section]
        coefficients = section[:, None] * _ORDER + np.arange(_ORDER)
        columns = n + coefficients * count + self.sources.searchsorted(taps.sources)[:, None]
        weights, rows = legendre.legvander(2 * share - 1, _ORDER - 1), np.arange(len(taps.sources))
        size = n + count * self.length
        read = sparse.csr_array(
            (weights.ravel(), (rows.repeat(_ORDER), columns.ravel())), (len(taps.sources), size)
        )
        return sparse.vstack([picks(range(n), size), read], format="csr")

    def _rule(self) -> Rule:
        rule, n, rates, tapped = self._taps.rule, self.flow.size, self._rates(), self._with_taps()
        if not isinstance(rule, Form):
            return PythonRule(
                lambda time, y: np.append(rule(time, tapped @ y)[:n], rates @ y),
                rates.shape[1],
                inputs=rule.inputs,
            )
        x = linear(on_x=tapped)
        own = rule.rate.mixed(picks(range(n), rule.size)).substituted(x=x)
        return replace(
            rule,
            drive=rule.drive.substituted(x=x),
            rate=stacked(own, linear(on_x=rates)),
            readout=None,
        )

    def system(self, box: Array) -> Flow:
        """The ordinary flow, where the flow's own states have the bounds `box`."""
        flow = self.flow
        means = np.arange(self.length) % _ORDER == 0  # a constant past has only these coefficients
        whole = box[self.sources]
        half = np.ptp(whole, axis=1, keepdims=True) * [-0.5, 0.5]
        pasts = (f"{flow.names[i]} past {j}" for j in range(self.length) for i in self.sources)
        return Flow(
            self._rule(),
            names=[*flow.names, *pasts],
            bounds=np.vstack([box, *(whole if mean else half for mean in means)]),
            hidden=len(self.sources) * self.length,
            hidden_start=self._by_source(means[:, None] * 1.0, True),
            time_unit=flow.time_unit,
            state_unit=flow.state_unit,
            angles=flow.angles,
            groups=flow.groups,
            notes=flow.notes,
        )

    def scales(self, own: Scales, system: RealSystem) -> Scales:
        """Of `system`, from those of the flow itself."""
        n, size = self.flow.size, np.tile(own.size[self.sources], self.length)
        return replace(
            own.extended(system.bounds[n:], size, system.completed(own.centre)[n:]),
            slow=max(own.slow, self.flow.delay),
            fast=min(own.fast, np.diff(self.edges).min() / (2 * _ORDER - 1)),
            turning=np.flatnonzero(system.circle.moved) if system.circle else None,
        )

    def loaded(self, past: Callable[[Array], Array]) -> Array:
        """The state of `system` for a run whose states were past(ago), as rows, that long ago."""
        nodes, weights = legendre.leggauss(2 * _ORDER)
        ago = self.edges[:-1, None] + np.diff(self.edges)[:, None] * (nodes + 1) / 2
        values = past(ago.ravel())[:, self.sources].reshape(*ago.shape, -1)
        projection = (np.arange(_ORDER) + 0.5)[:, None] * legendre.legvander(nodes, _ORDER - 1).T
        return np.append(past(np.zeros(1)), projection * weights @ values)

    def unresolved(self, states: Array) -> Array:
        """For each source, the largest last coefficient in these states of `system`."""
        coefficients = states[:, self.flow.size :].reshape(-1, _ORDER, len(self.sources))
        return np.asarray(np.abs(coefficients[:, -1]).max(axis=0))


def most_sections(flow: RealSystem, most_states: int) -> int:
    line = DelayLine(flow, 1)
    return (most_states - flow.size) // (line.length * len(line.sources))


def line_lengths(flow: RealSystem, slow: float, most_states: int) -> list[int]:
    """Numbers of sections to try in turn, each twice the last; at least two of them.

    A section holds about three time constants of a quick past, so a long delay begins with four.
    """
    longest = int(np.log2(np.clip(most_sections(flow, most_states), 2, 128)))
    first = int(np.clip(np.ceil(np.log2(flow.delay / slow / 3)), 0, min(longest - 1, 2)))
    return [2**power for power in range(first, longest + 1)]

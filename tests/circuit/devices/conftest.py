import numpy as np
import pytest

import neurodyn as nd

TIGHT = ".options reltol=1e-6 vntol=1e-8"


@pytest.fixture
def gap(ngspice):
    """The largest difference from ngspice at any outer node, as a share of full scale."""

    def between(cards, until, steps=20_000, uic=False):
        run = f".tran {until / steps:g} {until:g} 0 {until / steps:g}{' uic' * uic}"
        text = f"test\n{cards}\n{TIGHT}\n{run}\n.end\n"
        times, theirs = ngspice(text)
        rows = times.searchsorted(np.linspace(0.013, 0.99, 60) * until)
        ours = nd.simulate(nd.Circuit(text), times=times[rows]).signals
        nodes = [node for node in theirs if node in ours and "." not in node]
        scale = max(np.abs(theirs[node][rows]).max() for node in nodes)
        return max(np.abs(ours[node] - theirs[node][rows]).max() for node in nodes) / scale

    return between

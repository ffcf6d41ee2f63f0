"""Whole bifurcation diagrams, with their events compared with AUTO-07p's.

AUTO is given an equilibrium to start from, and then follows the cycles from each Hopf point. Its time
includes compiling the model. It makes no runs and no proof, so the two do not do the same job.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import neurodyn as nd
from benchmarks.harness import Missing, timed
from neurodyn.core.checks import Array

LIBRARY = Path("/usr/lib/auto-07p/lib")
SOURCE = """
subroutine func(ndim, u, icp, par, ijac, f, dfdu, dfdp)
  double precision u(ndim), par(*), f(ndim), dfdu(*), dfdp(*), p, w({n}, {n})
  save w
  logical, save :: fresh = .true.
  if (fresh) then
    open(20, file="weights.txt"); read(20, *) w; close(20); fresh = .false.
  end if
  p = par(1)
  {rates}
end
subroutine stpnt(ndim, u, par, t)
  double precision u(ndim), par(*), t
  open(21, file="start.txt"); read(21, *) par(1), u; close(21)
end
""" + "".join(f"subroutine {name}\nend\n" for name in ("bcnd", "icnd", "fopt", "pvls"))
CONSTANTS = """NDIM={n}, IPS={ips}, IRS={irs}, ILP=1, ICP=[1, 11], NTST={intervals}, NCOL=4, IAD=3, ISP=2, ISW=1
NMX=2000, NPR=5000, MXBF=0, IID=0, ITMX=12, ITNW=7, NWTN=3, JAC=0, EPSL=1e-8, EPSU=1e-8, EPSS=1e-6
DS={step}, DSMIN=1e-9, DSMAX={longest}, IADS=1, THL={{11: 0.0}}, RL0={low}, RL1={high}
"""
CYCLES_END = "UZSTOP={11: 500}, STOP=['BP1']\n"
MORRIS_LECAR = """
V' = (I - 2*(V + 60) - 2*(1 + tanh((V + 1.2)/18))*(V - 120) - 8*w*(V + 84))/20
w' = 0.067*((1 + tanh((V - 12)/17.4))/2 - w)*cosh((V - 12)/34.8)
"""
MORRIS_LECAR_IN_FORTRAN = """
  f(1) = (p - 2*(u(1) + 60) - 2*(1 + tanh((u(1) + 1.2d0)/18))*(u(1) - 120) - 8*u(2)*(u(1) + 84))/20
  f(2) = 0.067d0*((1 + tanh((u(1) - 12)/17.4d0))/2 - u(2))*cosh((u(1) - 12)/34.8d0)
"""
NETWORK_IN_FORTRAN = "f = -u + matmul(tanh(p*u), w)"
_KINDS = {2: "fold", 3: "hopf", 5: "cycle fold", 7: "cycle period_doubling", 8: "cycle torus"}


def _labelled(folder: str) -> list[tuple[int, int, float]]:
    """The type, label and parameter of each point that AUTO's last run marked."""
    rows = [line.split() for line in Path(folder, "fort.7").read_text().splitlines()]
    return [
        (abs(int(r[2])) % 10, int(r[3]), float(r[4])) for r in rows if r[0] != "0" and r[3] != "0"
    ]


def auto(rates: str, weights: Array, start: Array, span: list[float]) -> list[tuple[str, float]]:
    if not (shutil.which("gfortran") and LIBRARY.is_dir()):
        raise Missing("AUTO-07p; install Debian's auto-07p and gfortran")
    n, width = len(start), span[1] - span[0]
    keys = {"n": n, "low": span[0], "high": span[1], "step": width / 500, "longest": width / 30}
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)

        def marked(**more: int) -> list[tuple[int, int, float]]:
            text = CONSTANTS.format(intervals=30, **keys, **more)
            Path(folder, "fort.2").write_text(text + CYCLES_END * bool(more["irs"]))
            run(["./model"])
            return _labelled(folder)

        Path(folder, "model.f90").write_text(SOURCE.format(n=len(weights), rates=rates))
        np.savetxt(Path(folder, "weights.txt"), weights)
        np.savetxt(Path(folder, "start.txt"), np.append(span[0], start))
        objects = sorted(LIBRARY.glob("*.o"))
        run(["gfortran", "-O2", "-fopenmp", "model.f90", *objects, "-o", "model"])
        found = marked(ips=1, irs=0)
        Path(folder, "fort.8").rename(Path(folder, "fort.3"))
        for label in [label for kind, label, _ in found if kind == 3]:
            found += marked(ips=2, irs=label)
    return [(_KINDS[kind], value) for kind, _, value in found if kind in _KINDS]


def _row(
    job: str,
    model: nd.Continuous | nd.Equations,
    key: str,
    span: list[float],
    rates: str,
    weights: Array,
    target: float,
) -> None:
    def ours() -> list[tuple[str, float]]:
        found = nd.bifurcation(model, parameter=key, range=span)
        events = [(event.kind, event.value) for event in found.events]
        return events + [(f"cycle {event.kind}", event.value) for event in found.cycle_events]

    start = nd.equilibria(model.replace(**{key: span[0]})).points[0].state
    ours()
    mine = sorted((timed(ours) for _ in range(3)), key=lambda one: one.seconds)[1]
    theirs = timed(partial(auto, rates, weights, start, span))
    gaps = np.array(
        [
            min((abs(v - value) for k, v in mine.answer if k == kind), default=np.inf)
            for kind, value in theirs.answer
        ]
    )
    same = gaps[gaps < 1e-3 * (span[1] - span[0])]
    ratio, verdict = theirs.seconds / mine.seconds, "met" if mine.seconds <= target else "missed"
    worst = same.max(initial=0) / (span[1] - span[0])
    print(
        f"| {job} | {mine.seconds:.3g} s | AUTO-07p, {theirs.seconds:.3g} s | {ratio:.2g}× "
        f"| {target:g} s, {verdict} | {len(same)} of its {len(gaps)} events within {worst:.0e} "
        f"of the range; we list {len(mine.answer)} |",
        flush=True,
    )


def morris_lecar() -> None:
    model = nd.Equations(MORRIS_LECAR, {"I": 0}, bounds={"V": [-80, 60], "w": [0, 1]})
    _row("Diagram, Morris–Lecar", model, "I", [-20, 130], MORRIS_LECAR_IN_FORTRAN, np.eye(1), 2)


def network(n: int, seed: int, span: list[float], target: float) -> None:
    weights = np.random.default_rng(seed).normal(size=(n, n)) / np.sqrt(n)
    _row(
        f"Diagram, {n} neurons",
        nd.Continuous(weights),
        "gain",
        span,
        NETWORK_IN_FORTRAN,
        weights,
        target,
    )


JOBS = {
    "diagram2": morris_lecar,
    "diagram4": partial(network, 4, 6, [0.5, 4], 2),
    "diagram32": partial(network, 32, 1, [0.5, 1.5], 20),
}

"""Sweeps against closed forms; resuming; and a real Dask cluster."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import xarray

import neurodyn as nd


def ring(n):
    return nd.Continuous(-np.roll(np.eye(n), 1, axis=0))


def test_a_grid_of_part_values_gives_the_closed_form(tmp_path):
    lag = nd.library.lag(source=1)
    found = nd.sweep(
        lag,
        {
            "parts.R1": ["1k", "2k"],
            "parts.C1": {"from": "1n", "to": "100n", "count": 3, "scale": "log"},
        },
        measure=nd.simulate,
    )
    wanted = np.outer([1e3, 2e3], [1e-9, 1e-8, 1e-7]) * np.log(50)
    assert found.dataset["simulate.settling_time"].values == pytest.approx(wanted, rel=1e-5)
    found.write_files(tmp_path)
    assert xarray.load_dataset(tmp_path / "sweep.nc")[
        "simulate_settling_time"
    ].values == pytest.approx(wanted, rel=1e-5)


def test_entries_factors_and_a_failing_point():
    found = nd.sweep(
        nd.Continuous([[1, 2], [3, 4]]),
        {"weights[0][1]": [5], "weights*": [2], "tau": [1, -1]},
        measure=lambda net: net.weights.sum(),
    )
    assert found.points[0]["value"] == 26
    assert "tau must be a number above 0" in found.points[1]["error"]


def test_a_new_attractor_never_inherits_a_vanished_ones_identity():
    latch = nd.Continuous([[1]], gain=2)
    assert nd.sweep(latch, {"input": [-0.4, 0.4]}).identities == [[1], [2]]
    assert nd.sweep(latch.replace(gain=0.5), {"input": [-3, 3]}).identities == [[1], [1]]
    assert nd.sweep(ring(3), {"gain": [1, 1.9, 2.2, 5]}).identities == [[1], [1], [2], [2]]


def test_a_netlists_step_card_is_a_sweep(cli):
    Path("a.cir").write_text(
        "t\n.param r=1k\nV1 a 0 1\nR1 a b {r}\nR2 b 0 1k\n.step param r list 1k 3k\n"
    )
    assert nd.run("a.cir")["sweep"].numbers["simulate.signals.b"] == pytest.approx([0.5, 0.25])


SLOW = """
[model]
kind = "continuous"
weights = "w.csv"
[basins]
samples = 3000
[sweep]
parameters = { "model.gain" = { from = 1, to = 3, count = 60 } }
"""


def launch(*words, **streams):
    command = [
        sys.executable,
        "-c",
        "from neurodyn.scenario.cli import app; app()",
        "run",
        *words,
        "--no-report",
    ]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, **streams)


def stored(folder):
    path = Path(folder, ".study.sqlite")
    if not path.exists():
        return 0
    with closing(sqlite3.connect(path, timeout=30)) as store:
        made = store.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        return made and store.execute("SELECT count(*) FROM done").fetchone()[0]


def wait_for_points(process, folder, count):
    while stored(folder) < count:
        assert process.poll() is None
        time.sleep(0.01)


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())["sweep"]


@pytest.fixture
def study(cli):
    Path("s.toml").write_text(SLOW)
    Path("w.csv").write_text("1,0.5\n0.5,1\n")
    assert cli("run", "s.toml", "--out", "whole", "--no-report").exit_code == 0
    return summary("whole")


@pytest.mark.slow
def test_a_killed_study_resumes_to_the_same_result_and_never_mixes_inputs(cli, study):
    process = launch("s.toml", "--out", "cut")
    wait_for_points(process, "cut", 5)
    process.kill()
    process.wait()
    assert 5 <= stored("cut") < 60
    assert cli("run", "s.toml", "--out", "cut", "--no-report").exit_code == 0
    assert (summary("cut"), stored("cut")) == (study, 60)
    Path("w.csv").write_text("0.1,0\n0,0.1\n")
    cli("run", "s.toml", "--out", "cut", "--no-report")
    assert {point["basins"]["attractor_count"] for point in summary("cut")["points"]} == {1}


def test_processes_give_what_one_thread_gives(study, monkeypatch):
    monkeypatch.setattr("neurodyn.studies.execution._WORTH_PROCESSES", 0)
    monkeypatch.setenv("NEURODYN_THREADS", "2")
    nd.run("s.toml").write("pool", report=False)
    assert summary("pool") == study


@pytest.mark.slow
def test_a_cluster_needs_no_shared_files_and_loses_no_work(cli, study, tmp_path):
    def dask(*words):
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *words], cwd="/", stderr=subprocess.DEVNULL
        )

    card = tmp_path / "scheduler.json"
    servers = [
        dask(
            "scheduler",
            "--host=127.0.0.1",
            "--port=0",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
            f"--scheduler-file={card}",
        )
    ]
    try:
        while not (card.exists() and card.read_text().endswith("}")):
            assert servers[0].poll() is None
            time.sleep(0.05)
        address = json.loads(card.read_text())["address"]
        options = [
            "--nthreads=1",
            "--no-nanny",
            "--host=127.0.0.1",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ]
        servers += [dask("worker", address, *options) for _ in range(2)]
        servers.append(process := launch("s.toml", "--out", "far", "--scheduler", address))
        wait_for_points(process, "far", 5)
        Path("w.csv").unlink()
        servers[1].kill()
        assert process.wait(200) == 0
        assert summary("far") == study
        options = {
            "parts": {"C*": "20%"},
            "require": [nd.Window("out", "1ms", min=0.62)],
            "trials": 3000,
        }
        here, there = (
            nd.tolerance(nd.library.lag(source=1), **options, scheduler=a) for a in (None, address)
        )
        assert np.array_equal(here.records, there.records)

        Path("w.csv").write_text("1,0.5\n0.5,1\n")
        words = "s.toml", "--out", "lost", "--scheduler", address
        servers.append(process := launch(*words, stderr=subprocess.PIPE, text=True))
        wait_for_points(process, "lost", 5)
        servers[0].kill()
        said = process.communicate(timeout=60)[1]
        assert (process.returncode, "was lost" in said, "Traceback" in said) == (1, True, False)
        assert cli("run", *words[:3], "--no-report").exit_code == 0
        assert summary("lost") == study
    finally:
        for server in servers:
            server.kill()
            server.wait()


def test_a_sweep_counts_more_attractors_than_a_summary_lists():
    found = nd.sweep(nd.Automaton(np.eye(7)), {"thresholds": [0, 2]})
    assert found.regimes == ["128 × fixed point", "1 × fixed point"]


def test_every_number_of_a_measure_is_kept_whatever_its_name():
    names = ["error", "level", "until", "parameters", "basins", "bad_input", *map(str, range(80))]

    def measure(net):
        return dict.fromkeys([*names, "failed", "gain"], net.gain[0]) | {
            "pair": net.gain[0] * np.ones(2)
        }

    found = nd.sweep(nd.Continuous([[1]]), {"gain": [2, 3]}, measure=measure)
    for name in [*names, "measure.failed", "measure.gain", "pair[1]"]:
        assert found.dataset[name].values.tolist() == [2, 3]
    assert (found.errors, found.summary()["failed"]) == ([None, None], 0)


@pytest.mark.parametrize(("other", "idle"), [(0, 0), (1e5, 0), (-70, 1e4)])
def test_a_jump_gets_a_new_number_whatever_stands_beside_it(other, idle):
    net = nd.Continuous([[1, idle], [0, 0]], ["tanh", "unipolar"], [2, 1], input=[0, other])
    assert nd.sweep(net, {"input[0]": [-0.6, -0.3, 0.3, 0.6]}).identities == [[1], [1], [2], [2]]


@pytest.mark.parametrize("weight", [0, 0.5, 0.98])
def test_a_coarse_grid_invents_no_jump(weight):
    assert nd.sweep(nd.Continuous([[weight]]), {"input": [-4, 4]}).identities == [[1], [1]]


def test_attractors_are_matched_only_when_that_is_asked_for(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("neurodyn.studies.sweep.identity.matches", lambda *_: pytest.fail("matched"))
        found = nd.sweep(nd.Continuous([[1]]), {"gain": [0.5, 2]})
        assert "2 points" in repr(found)
    attractors = found.summary()["points"][1]["basins"]["attractors"]
    assert [attractor["id"] for attractor in attractors] == [2, 3]


def test_a_board_is_swept_by_building_it_in_the_measure():
    net = nd.Continuous([[1]], gain=2)
    board = nd.hardware(net)
    for change in lambda: nd.sweep(board, {"gain": [2, 3]}), lambda: board.replace(series="E6"):
        with pytest.raises(nd.InputError, match="change the model that it came from"):
            change()
    found = nd.sweep(net, {"gain": [0.5, 2]}, measure=lambda one: nd.basins(nd.hardware(one)))
    assert found.regimes == ["1 × fixed point", "2 × fixed point"]

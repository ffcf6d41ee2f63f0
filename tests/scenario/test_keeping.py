"""Nothing that users made is lost, and nothing stale is used again."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import lru_cache, partial, wraps
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray
from scipy import sparse

import neurodyn as nd
from neurodyn.files.drafts import draft_in
from neurodyn.scenario import runner
from neurodyn.solvers.single.integrate import integrate
from neurodyn.studies.sweep import measures

MEANS = '[model]\nkind = "minimum_distance"\n[train]\ninputs = [[0], [1]]\ntargets = ["a", "b"]\n'
LATCH = '[model]\nkind = "automaton"\nweights = [[0, 1], [1, 0]]\n[basins]\n'
SWEEP = LATCH + '[sweep.parameters]\n"model.thresholds" = { from = -2, to = 2, count = 300 }\n'


@pytest.fixture
def run(cli):
    def run(text, *words, name="s.toml"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        return cli("run", name, "--no-report", *words)

    return run


def summary(folder="results/s"):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.fixture
def computed(monkeypatch):
    """The points of sweeps that are computed, and not taken from the store."""
    calls, recorded = [], measures.recorded

    def counting(measure, known):
        calls.append(measure)
        return recorded(measure, known)

    monkeypatch.setenv("NEURODYN_THREADS", "1")
    for module in "studies.sweep.sweep", "scenario.studies":
        monkeypatch.setattr(f"neurodyn.{module}.recorded", counting)
    return calls


def test_a_run_keeps_what_it_reads(run):
    run(MEANS)
    saved = '[model]\nkind = "saved"\nfile = "results/s/model.json"\n[predict]\ninputs = [[1]]\n'
    assert [run(saved).exit_code for _ in range(2)] == [0, 0]
    run(LATCH + "starts = [[1, 1]]\n")
    Path("results/s/basins_starts.csv").write_text("1,-1\n")
    refused = run(LATCH + 'starts = "results/s/basins_starts.csv"\n')
    assert (refused.exit_code, "this run reads" in refused.stderr) == (2, True)


def test_each_scenario_has_its_own_results(run, tmp_path):
    for _ in range(2):
        run(MEANS, name="first/s.toml")
        run(LATCH, name="second/s.toml")
    assert sorted(os.listdir("results")) == ["s", "s-2"]
    assert "first/s.toml" in run(LATCH, "--out", "results/s").stderr
    assert Path("results/s/model.json").exists()
    shutil.copytree(tmp_path, moved := tmp_path.with_name(tmp_path.name + "-moved"))
    nd.run(moved / "first/s.toml").write(moved / "results/s", report=False)
    assert run(LATCH, "--out", "results/s", "--replace").exit_code == 0
    assert not Path("results/s/model.json").exists()


def test_results_that_do_not_name_their_scenario_are_never_lost(run):
    run(MEANS)
    manifest = Path("results/s/.neurodyn.json")
    manifest.write_text(
        json.dumps({"format": 1, "files": json.loads(manifest.read_text())["files"]})
    )
    assert "results/s-2/" in run('title = "Another"\n' + LATCH, name="other/s.toml").stdout
    assert "results/s/" in run(LATCH).stdout
    assert nd.load("results/s/earlier-results-1/model.json").predict([[1]]) == ["b"]


def test_results_record_the_scenario_and_its_changes(run):
    said = run(LATCH, "--set", "model.thresholds=1.777", "--set", "model.tie=low").stdout
    assert "model.thresholds = 1.777" in said
    origin = summary()["scenario"]
    assert (origin["file"], origin["text"]) == ("../../s.toml", LATCH)
    assert origin["set"] == {"model.thresholds": 1.777, "model.tie": "low"}


def test_a_clash_is_found_before_the_work(run, computed):
    Path("out").mkdir()
    Path("out/sweep_notes.csv").write_text("mine")
    Path("out/sweep.nc").write_text("mine")
    assert (run(SWEEP, "--out", "out").exit_code, computed) == (2, [])
    Path("out/sweep.nc").unlink()
    assert run(SWEEP, "--out", "out").exit_code == 0


@pytest.mark.parametrize("meddler", ["a user", "a scenario of the same name"])
def test_a_clash_that_arises_during_the_work_costs_nothing(run, monkeypatch, meddler):
    def carry_out(*arguments):
        monkeypatch.setattr(runner, "carry_out", plain)
        if meddler == "a user":
            Path("results/s").mkdir(parents=True)
            Path("results/s/summary.json").write_text('{"train": "mine"}')
        else:
            run(MEANS, name="other/s.toml")
        return plain(*arguments)

    plain = runner.carry_out
    monkeypatch.setattr(runner, "carry_out", carry_out)
    assert "new-results-1" in run(LATCH).stderr
    assert summary()["train"]
    assert summary("results/s/new-results-1")["basins"]


def test_drafts_of_the_dead_are_cleared_and_those_of_the_living_kept(run):
    Path("out").mkdir()
    leave = "from neurodyn.files.drafts import *; d = draft_in(Path('out')); d.mkdir(); (d / 'x').touch()"
    subprocess.run([sys.executable, "-c", leave], check=True)
    (dead,) = Path("out").iterdir()
    (living := draft_in(Path("out"))).mkdir()
    (mine := Path("out/.draft-chapter1")).mkdir()
    run(LATCH, "--out", "out")
    assert (dead.exists(), living.exists(), mine.exists()) == (False, True, True)


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    net = nd.train(nd.MLP(hidden=9), [[0], [1]], [0, 1], epochs=2)
    board = nd.hardware(nd.Automaton([[0, 1], [1, 0]]), samples=4)
    (path := tmp_path / "file").write_text("earlier")
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for write in partial(nd.save, net), board.write:
        write(link)
        before = path.read_text()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with pytest.raises(OSError, match="link"):
                write(link)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_text() == before != "earlier"
    assert (sorted(os.listdir(tmp_path)), path.stat().st_mode & 0o777) == (["file", "link"], 0o640)


@pytest.mark.parametrize(
    "values", ["[1, 10000000000]", f"[{2**53}, {2**53 + 1}]", f"[1, {10**30}]"]
)
def test_large_whole_numbers_are_written(run, values):
    assert run(f'{LATCH}[sweep.parameters]\n"model.weights[0][1]" = {values}\n').exit_code == 0
    with xarray.open_dataset("results/s/sweep.nc") as found:
        assert list(map(int, found["model_weights_0_1"].values)) == json.loads(values)


def test_names_that_netcdf_cannot_tell_apart(tmp_path):
    values = {"value_2": 3, "α": 1, "β": 2}
    nd.sweep(nd.Automaton([[1]]), {"thresholds": [0]}, measure=lambda _: values).write_files(
        tmp_path
    )
    with xarray.open_dataset(tmp_path / "sweep.nc") as read:
        assert {v.long_name: v.item() for v in read.values()} == values | {"failed": False}


def test_one_writers_failure_costs_no_other_results(cli, monkeypatch):
    def broken(*_):
        raise ValueError("broken")

    for writer in "studies.sweep.result.write_netcdf", "scenario.report.save_view":
        monkeypatch.setattr(f"neurodyn.{writer}", broken)
    Path("s.toml").write_text(SWEEP.replace("300", "3"))
    result = cli("run", "s.toml")
    assert (result.exit_code, "broken" in result.stderr) == (1, True)
    assert len(summary()["sweep"]["points"]) == 3
    assert summary()["not_written"]
    assert {"report.html", "sweep_points.csv"} <= set(os.listdir("results/s"))


@pytest.mark.parametrize(
    "damage", ["header", "version", "format", "schema", "cut short", "one digit"]
)
@pytest.mark.slow
def test_a_damaged_store_gives_a_plain_error_or_none_and_the_same_result(run, computed, damage):
    run(SWEEP)
    whole, store = summary(), Path("results/s/.study.sqlite")
    content = store.read_bytes()
    store.write_bytes(
        {
            "header": b"x" * 200 + content[200:],
            "version": content[:18] + b"\t" + content[19:],
            "format": content[:60] + b"junk" + content[64:],
            "schema": content.replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE"),
            "cut short": content[: len(content) // 2],
            "one digit": content.replace(b'"attractor_count": 1', b'"attractor_count": 7', 1),
        }[damage]
    )
    computed.clear()
    if (result := run(SWEEP)).exit_code:
        assert (result.exit_code, "same command" in result.stderr) == (1, True)
        assert run(SWEEP).exit_code == 0
    assert summary() == whole
    assert len(computed) <= {"header": 300, "schema": 300, "cut short": 250}.get(damage, 1)


def test_a_sweep_of_our_own_code_resumes_until_any_input_changes(cli, computed):
    def sweep(start="0", included="1k", times=1e-3):
        Path("r.inc").write_text(f"R2 out 0 {included}\n")
        Path("n.cir").write_text(f"t\nR1 out 0 1k\nC1 out 0 1u\n.inc r.inc\n.ic V(out)={start}\n")
        computed.clear()
        measure = partial(nd.simulate, times=[times])
        nd.sweep(nd.Circuit("n.cir"), {"parts.R1": [1e3, 2e3]}, measure=measure, out="store")
        return len(computed)

    changes = [{}, {}, {"start": 1}, {"included": "2k"}, {"times": 2e-3}, {}]
    assert [sweep(**change) for change in changes] == [2, 0, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (nd.Continuous(sparse.eye_array(2), input=nd.Step(start=1)), "gain"),
        (nd.Tour(pandas.DataFrame({"x": [0, 1, 2], "y": [0, 2, 1]})), "penalty"),
    ],
)
def test_the_libraries_objects_are_no_users_code(cli, computed, model, key):
    for _ in range(2):
        nd.sweep(model, {key: [1]}, measure=partial(nd.simulate, until=1), out="store")
    assert len(computed) == 1


def test_a_users_code_is_run_again_unless_the_user_vouches_for_it(cli, computed):
    def measure(net):
        return float(Path("factor").read_text()) / float(net.gain[0])

    def sweep(factor, **word):
        Path("factor").write_text(str(factor))
        computed.clear()
        found = nd.sweep(
            nd.Continuous([[1]]), {"gain": [0, 2]}, measure=measure, out="store", **word
        )
        return found.numbers["value"][1], len(computed), "resume=True" in str(found)

    assert sweep(2) == (1, 2, False)
    assert sweep(4) == (2, 2, True)
    assert sweep(4, resume=True) == (2, 1, False)  # the point that failed is tried again
    rule = nd.Flow(lambda _, x: -x, 1, start=[1], until=1)
    for _ in range(2):
        computed.clear()
        nd.sweep(rule, {"until": [1, 2]}, measure=nd.simulate, out="store")
        assert len(computed) == 2


@pytest.mark.parametrize(
    "measure",
    [
        wraps(nd.simulate)(lambda _: 1),
        lru_cache(lambda _: 1),
        eval("lambda _: 1", {}),
        eval("type('Measure', (), {'__call__': lambda *_: 1})()", {}),
    ],
)
def test_a_users_code_is_known_in_any_wrapping(cli, computed, measure):
    for _ in range(2):
        found = nd.sweep(nd.Continuous([[1]]), {"gain": [2]}, measure=measure, out="store")
    assert (len(computed), found.errors) == (2, [None])


def test_files_that_only_a_measure_or_a_requirement_reads_count_too(run, computed):
    text = (
        '[model]\nkind = "memory"\npatterns = [[1, 1, -1, -1]]\n[hardware]\nsamples = 4\n[tolerance]\n'
        'trials = 4\nparts = { "R*" = "1%" }\nrequire = [{ recall = true, cues = "cues.csv" }]\n'
        "[sweep.parameters]\nseed = [1]"
    )
    Path("sub").mkdir()
    yields, memory = [], nd.Memory([[1, 1, -1, -1]])
    for cue in "1,1,-1,-1", "1,1,-1,-1", "-1,-1,1,1":
        Path("sub/cues.csv").write_text(cue)
        run(text, name="sub/s.toml")
        yields.append((summary()["sweep"]["points"][0]["tolerance"]["yield"], len(computed)))
    assert yields == [(1, 1), (1, 1), (0, 2)]
    for _ in range(2):
        nd.sweep(
            memory, {"rule": ["hebb"]}, measure=partial(nd.recall, cues="sub/cues.csv"), out="store"
        )
    assert len(computed) == 4


def test_a_file_that_changes_during_a_study_stops_it(cli):
    Path("n.cir").write_text("t\nI1 0 o 1\nR1 o 0 1\nR2 o 0 1\n")

    def meddling(_):
        Path("n.cir").write_text("t\nI1 0 o 1\nR1 o 0 1\nR2 o 0 10\n")
        return 0

    with pytest.raises(nd.InputError, match="n.cir changed"):
        nd.sweep(nd.Circuit("n.cir"), {"parts.R1": [1, 2]}, measure=meddling, out="store")


def studies_after(script, seed, path=""):
    """Run a script in a process of its own, and count the studies in its store."""
    settings = {"PYTHONPATH": path, "PYTHONHASHSEED": str(seed)}
    command = [sys.executable, "-c", f"import neurodyn as nd\n{script}"]
    subprocess.run(command, env=os.environ | settings, check=True)
    with closing(sqlite3.connect("out/.study.sqlite")) as store:
        return store.execute("SELECT count(DISTINCT study) FROM done").fetchone()[0]


@pytest.mark.slow
def test_another_process_knows_the_same_trials(cli):
    script = (
        "board = nd.hardware(nd.Memory([[1, -1, 1]]), samples=4)\n"
        "nd.tolerance(board, parts={'R*': '1%'}, require=[nd.Recalls(0.3)], trials=8, out='out')"
    )
    assert [studies_after(script, seed) for seed in (1, 2)] == [1, 1]


@pytest.mark.slow
def test_work_of_other_code_is_not_resumed_whatever_its_version(cli):
    package = Path(nd.__file__).parent
    shutil.copytree(package, "other/neurodyn")
    for name in "circuits", "scenarios":
        shutil.copytree(package.parent / name, Path("other/neurodyn/bundled", name))
    script = "nd.sweep(nd.library.lag(), {'parts.R1': [1]}, measure=nd.operating_point, out='out')"
    assert [studies_after(script, 1), studies_after(script, 2, "other")] == [1, 1]
    with Path("other/neurodyn/core/errors.py").open("a") as file:
        file.write("\n")
    assert studies_after(script, 3, "other") == 2


RING = nd.Continuous([[0, 0, -1], [-1, 0, 0], [0, -1, 0]], gain=3)


@pytest.mark.parametrize(
    "model",
    [
        RING,
        nd.Flow(
            lambda _, x: [
                10 * (x[1] - x[0]),
                x[0] * (28 - x[2]) - x[1],
                x[0] * x[1] - 8 / 3 * x[2],
            ],
            3,
        ),
    ],
)
def test_a_run_that_cannot_finish_is_refused_early(model):
    with pytest.raises(nd.SolverError, match=r"first \d\d?,000 steps"):
        nd.simulate(model, [0.1, 0, 0], until=1e7)


@pytest.mark.slow
def test_an_oscillation_that_a_slow_neuron_ends_is_not_refused():
    weights = np.pad(RING.weights, (0, 1))
    weights[0, 3] = -50
    net = nd.Continuous(weights, gain=3, tau=[1, 1, 1, 1e5], input=[0, 0, 0, 1])
    _, states = integrate(net.system(), np.array([0.1, 0, 0, 0]), np.array([0, 1e9]))
    assert states[-1, 3] == pytest.approx(1)


def test_a_brief_burst_of_a_fast_sine_is_followed_and_an_endless_one_refused():
    lag = "t\nV1 in 0 SIN(0 1 1meg 0 {})\nR1 in out 1k\nC1 out 0 1u\n.tran 1u 10".format
    found = nd.simulate(nd.Circuit(lag(5000)), times=[1e-3, 10])["out"][0]
    omega = 2e6 * np.pi  # after whole periods, only the two decays are left
    exact = 1e3 * omega * (np.exp(-1) - np.exp(-5)) / (omega**2 + (5e3 - 1e3) ** 2)
    assert found == pytest.approx(exact, rel=1e-5)
    with pytest.raises(nd.InputError, match="periods of an input"):
        nd.simulate(nd.Circuit(lag(0)))


def test_a_long_ringing_that_dies_away_is_not_refused():
    ringing = nd.Continuous([[0.995, 1], [-1, 0.995]], "linear").system()
    _, states = integrate(ringing, np.array([1.0, 0]), np.array([0, 1e3, 1e9]))
    assert np.abs(states[-1]).max() < 1e-8

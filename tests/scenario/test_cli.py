"""The command line, as a user meets it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import neurodyn as nd

PAIR = '[model]\nkind = "continuous"\nweights = [[0, 1], [1, 0]]\ngain = 2\n'


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAIR + "tau = [1, -2]\n[basins]", ["model.tau[1]", "-2", "above 0"]),
        (PAIR + "gian = 2\n[basins]", ["model.gian", "'gain'"]),
        (PAIR + "[basin]", ["basin", "'basins'"]),
        (PAIR + "[basins]\nsamples = 2.5", ["basins.samples", "2.5"]),
        (PAIR + "[basins]\ngrid = 10000000", ["basins.grid", "memory"]),
        (PAIR + "[simulate]\nstart = [1, 2, 3]", ["simulate.start", "2 values", "3 values"]),
        (PAIR + "input = {kind = 'puls'}\n[simulate]", ["model.input.kind", "'pulse'"]),
        (PAIR + "input = {kind = 'pulse'}\n[simulate]", ["model.input.width", "missing"]),
        (PAIR.replace("[1, 0]", "[1]") + "[basins]", ["model.weights[1]", "length"]),
        (PAIR.replace("[1, 0]", "[nan, 0]") + "[basins]", ["model.weights[1][0]", "nan"]),
        (PAIR + "bias = 'b.csv'\n[basins]", ["model.bias", "b.csv", "not found"]),
        (PAIR + "tau = 0,5\n[basins]", ["line 5", "0,5"]),
        (PAIR + "bias = " + "[" * 5000, ["nest"]),
        (PAIR, ["nothing to do"]),
        ("format = 99\n" + PAIR + "[basins]", ["format", "upgrade"]),
    ],
)
def test_bad_input_is_named(cli, text, words):
    Path("s.toml").write_text(text)
    result = cli("run", "s.toml")
    assert result.exit_code == 2
    assert all(word in result.stderr for word in ["s.toml", *words]), result.stderr
    assert not Path("results").exists()


def test_set_reaches_keys_and_single_entries(cli):
    settings = ["--set", "model.weights[0][0]=1", "--set", "model.tie=low"]
    assert cli("run", "yeast", "--no-report", *settings).exit_code == 0
    summary = json.loads(Path("results/yeast/summary.json").read_text())
    assert summary["simulate"]["signals"]["Cln3"] == [1]


def test_only_our_own_files_are_replaced_or_removed(cli, monkeypatch):
    cli("run", "memory_cell", "--out", "out")
    Path("out/notes.txt").write_text("mine")
    Path("out/simulate_raster.png").write_text("retouched")
    before = contents("out")
    assert cli("run", "memory_cell", "--out", "out", "--set", "model.tie=x").exit_code == 2
    assert "simulate_raster.png" in cli("run", "memory_cell", "--out", "out").stderr

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("neurodyn.scenario.report.write_report", full_disk)
        assert cli("run", "max_cut", "--out", "out", "--replace").exit_code == 1
    assert contents("out") == before
    assert cli("run", "gates", "--out", "out", "--no-report", "--replace").exit_code == 0
    after = contents("out")
    assert "report.html" not in after
    assert (after["notes.txt"], after["simulate_raster.png"]) == (b"mine", b"retouched")


def test_copy_overwrites_nothing(cli):
    Path("yeast.csv").write_text("mine")
    assert cli("copy", "yeast").exit_code == 2
    assert contents(".") == {"yeast.csv": b"mine"}


def test_names_stay_text(cli):
    names = r"""names = ['=1+1', '$\nonsense$<b>']"""
    Path("s.toml").write_text(f"title = '<script>'\n{PAIR}{names}\n[simulate]\n[basins]\ngrid = 6")
    assert cli("run", "s.toml", "--out", "out").exit_code == 0
    assert "<script>" not in Path("out/report.html").read_text(encoding="utf-8")
    assert Path("out/basins_starts.csv").read_text().startswith("'=1+1,")


def test_long_lists_go_to_files_but_asked_times_stay(cli):
    weights = [[int(i == j) for i in range(8)] for j in range(8)]
    Path("s.toml").write_text(
        f'[model]\nkind = "automaton"\nweights = {weights}\n'
        f"[simulate]\ntimes = {list(range(150))}\n[basins]"
    )
    cli("run", "s.toml", "--out", "out", "--no-report")
    summary = json.loads(Path("out/summary.json").read_text())
    assert len(summary["simulate"]["signals"]["x1"]) == 150
    assert (len(summary["basins"]["attractors"]), summary["basins"]["attractor_count"]) == (
        100,
        256,
    )
    assert len(Path("out", summary["basins"]["files"]["attractors"]).read_text().split()) == 257


def test_results_are_written_when_the_reader_has_left(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [
        Path(sys.executable).with_name("neurodyn"),
        "run",
        "gates",
        "--no-report",
        "--out",
        tmp_path,
    ]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (tmp_path / "summary.json").exists()
    assert "Error" not in done.stderr


@pytest.mark.slow
def test_a_run_needs_no_folder_for_its_kernels(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "latch.toml").write_text(
        '[model]\nkind = "automaton"\nweights = [[0, 1], [1, 0]]\n[simulate]\nstart = [1, -1]\nuntil = 3\n'
    )
    done = subprocess.run(
        [Path(sys.executable).with_name("neurodyn"), "run", "latch.toml"],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "kernels")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert "NUMBA_CACHE_DIR" in done.stderr
    assert not list(Path(nd.__file__).parent.rglob("*.nbi"))

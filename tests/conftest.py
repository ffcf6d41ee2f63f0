import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from typer.testing import CliRunner

from neurodyn.scenario.cli import app

matplotlib.use("agg")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def ngspice(tmp_path):
    """Run a netlist's text in ngspice, and return its times and node voltages."""
    if not shutil.which("ngspice"):
        pytest.skip("ngspice is not installed")

    def run(text):
        (tmp_path / "spice.cir").write_text(text)
        command = ["ngspice", "-b", "-r", "spice.raw", "spice.cir"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
        head, _, body = (tmp_path / "spice.raw").read_bytes().partition(b"Binary:\n")
        names = [line.split()[1] for line in head.decode().split("\nVariables:\n")[1].splitlines()]
        columns = dict(zip(names, np.frombuffer(body).reshape(-1, len(names)).T, strict=True))
        return columns["time"], {n[2:-1]: v for n, v in columns.items() if n.startswith("v(")}

    return run

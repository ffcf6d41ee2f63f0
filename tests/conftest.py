import matplotlib
import pytest
from typer.testing import CliRunner

from neurodyn.scenario.cli import app

matplotlib.use("agg")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

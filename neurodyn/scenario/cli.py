"""The command line. Everything heavy is imported inside the command that needs it."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from neurodyn import __version__
from neurodyn.bundled import bundled_files, title_of
from neurodyn.core.errors import InputError, SolverError
from neurodyn.scenario.terminal import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has left, as `head` does, and Typer exits quietly
    except (InputError, SolverError, OSError, MemoryError) as error:
        reason = "Out of memory; ask for fewer starts." if isinstance(error, MemoryError) else error
        say(f"Error: {reason}", sys.stderr)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        say(
            "Interrupted. Earlier results are unchanged, and a study resumes where it stopped.",
            sys.stderr,
        )
        os._exit(130)  # without waiting for a thread that is still compiling


def _show_version(asked: bool) -> None:
    if asked:
        say(f"neurodyn {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run neural networks as automata, ODEs and circuits, and find where they settle."""


@app.command()
def run(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_NAME")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for results [default: results/NAME].")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a value, as in model.gain=3."),
    ] = None,
    report: Annotated[bool, typer.Option(help="Draw the figures and write report.html.")] = True,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Let --out hold another scenario's results, and delete them."
        ),
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run a study on this Dask cluster.")
    ] = None,
) -> None:
    """Run a scenario or a netlist, print its findings and write its results."""
    # Most objects are the libraries' own, and searching them for garbage takes a fifth of a small run.
    gc.set_threshold(2000, 10, 100)
    atexit.register(gc.freeze)
    with _plain_errors():
        from neurodyn.scenario import runner
        from neurodyn.scenario.document import parse_setting
        from neurodyn.scenario.folder import Destination, usual_folder
        from neurodyn.scenario.output import write_run
        from neurodyn.scenario.terminal import showing_progress
        from neurodyn.studies.execution import Place

        scenario, files = runner.prepare(source, dict(map(parse_setting, settings or [])))
        folder = out or usual_folder(scenario)
        Destination(folder, scenario, files, replace).check_ahead(report)
        with showing_progress():
            result = runner.carry_out(scenario, files, Place(folder, scheduler))
            result.finish()
        try:
            say(f"{result}\n")
        except Exception as error:  # the files are wanted even if no one reads on
            if not isinstance(error, BrokenPipeError):
                say(f"The findings could not be printed ({error!r}).", sys.stderr)
        with showing_progress():
            write_run(result, Destination(folder, scenario, result.reading.files, replace), report)
        say(f"Wrote {folder / ('report.html' if report else 'summary.json')}")


@app.command("list")
def list_bundled() -> None:
    """List what is bundled."""
    bundled = bundled_files()
    width = max(map(len, bundled))
    for name, path in bundled.items():
        say(f"{name:{width}}  {title_of(path)}")


@app.command()
def copy(name: str, folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Copy something bundled, with its files, to edit."""
    with _plain_errors():
        from neurodyn.scenario.copying import copy_bundled

        for path in copy_bundled(name, folder):
            say(f"Wrote {path}")


@app.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of scenario files, for an editor."""
    import json

    from neurodyn.scenario.schema import schema

    print(json.dumps(schema(), indent=1))

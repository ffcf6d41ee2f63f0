"""Write a run's summary and data files."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from neurodyn import __version__
from neurodyn.core.checks import Array
from neurodyn.core.results import LONGEST_LIST, Summary, Whole
from neurodyn.core.wording import listed
from neurodyn.files.writing import write_csv
from neurodyn.scenario.folder import Destination, name_from
from neurodyn.scenario.results import Results

SUMMARY_FORMAT = 1


def _spill(value: Array | Sequence[object], place: str, folder: Path) -> Summary:
    """Put a long list in a file of its own, and say where."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", place)[:120].lower()
    names = (f"{stem}_{i}" if i > 1 else stem for i in range(1, 10**6))
    stem = next(name for name in names if not any(folder.glob(f"{name}.*")))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.ndim > 2 or value.size > 1_000_000:
            np.save(path := folder / f"{stem}.npy", value)
        else:
            style = "%.17g" if value.dtype.kind == "f" else "%d"
            np.savetxt(path := folder / f"{stem}.csv", value, style, ",")
        return {"file": path.name, "shape": list(value.shape)}
    items = [plain(item, f"{place}_{i}", folder) for i, item in enumerate(value, 1)]
    (folder / f"{stem}.json").write_text(json.dumps(items, allow_nan=False), encoding="utf-8")
    return {"file": f"{stem}.json", "shape": [len(items)]}


def plain(value: object, place: str, folder: Path) -> object:
    """`value` as strict JSON, in which a number that is not finite is null."""
    if isinstance(value, Mapping):
        return {key: plain(item, f"{place}_{key}", folder) for key, item in value.items()}
    if isinstance(value, np.ndarray) and max(value.shape, default=0) > LONGEST_LIST:
        return _spill(value, place, folder)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        if len(value) > LONGEST_LIST and not isinstance(value, Whole):
            return _spill(value, place, folder)
        return [plain(item, f"{place}_{i}", folder) for i, item in enumerate(value, 1)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _apart(what: str, draft: Path, failures: list[str]) -> Iterator[None]:
    """Let one writer fail without the others, and take away what it had begun."""
    before = set(draft.iterdir())
    try:
        yield
    except OSError as error:  # the disk's fault, which no other writer would escape
        raise OSError(
            f"Writing {what} to {draft.parent} failed ({error.strerror or error}). Earlier results "
            "are unchanged; make room and run again."
        ) from None
    except Exception as error:
        failures.append(f"{what} ({type(error).__name__}: {error})")
        for path in set(draft.iterdir()) - before:
            path.unlink()


def _origin(run: Results, folder: Path) -> dict[str, object]:
    """The scenario as its file stated it, and what was changed for this run."""
    scenario = run.scenario
    settings = json.dumps(
        scenario.settings,
        default=lambda v: v.tolist() if isinstance(v, np.ndarray | np.generic) else str(v),
    )
    return {
        "file": name_from(folder, scenario),
        "set": json.loads(settings, parse_constant=str),
        "findings": run.findings(),
        "text": scenario.text,
    }


def write_run(run: Results, destination: Destination, report: bool) -> None:
    """Whatever can be written is, before an OSError names the rest."""
    failures: list[str] = []
    with destination.replacing() as draft:
        summary: Summary = {
            "format": SUMMARY_FORMAT,
            "neurodyn": __version__,
            "title": run.scenario.title,
            "seed": run.scenario.seed,
        }
        apart = partial(_apart, draft=draft, failures=failures)
        for table, result in run.results.items():
            files, data, entries = {}, {}, Summary()
            with apart(f"the data of [{table}]"):
                data = result.data()
            for name, columns in data.items():
                with apart(file := f"{table}_{name}.csv"):
                    write_csv(draft / file, columns)
                    files[name] = file
            with apart(f"the other files of [{table}]"):
                files |= result.write_files(draft)
            with apart(f"the findings of [{table}]"):
                entries["findings"] = result.findings()
            with apart(f"the summary of [{table}]"):
                own = {
                    key: plain(v, f"{table}_{key}", draft) for key, v in result.summary().items()
                }
                json.dumps(own)
                entries |= own
            summary[table] = entries | {"files": files}
        if report:
            from neurodyn.scenario.report import write_report

            write_report(run, draft, apart)
        summary["scenario"] = _origin(run, destination.folder)
        summary |= {"not_written": failures} if failures else {}
        text = json.dumps(summary, indent=1, allow_nan=False)
        # Keep each innermost list of numbers on one line.
        text = re.sub(
            r"\[\n[-+\d\s.,eaflnrstu]+\]", lambda m: "[" + " ".join(m[0][1:-1].split()) + "]", text
        )
        (draft / "summary.json").write_text(text + "\n", encoding="utf-8")
    if failures:
        raise OSError(
            f"The results are in {destination.folder}, but a fault of neurodyn's kept it from "
            f"writing {listed(failures, 4)}."
        )

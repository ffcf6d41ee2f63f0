"""Write a run's summary and data files."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neurodyn import __version__
from neurodyn.core.results import LONGEST_LIST, Whole
from neurodyn.files.writing import write_csv
from neurodyn.scenario.folder import replacing

if TYPE_CHECKING:
    from neurodyn.scenario.runner import Run

SUMMARY_FORMAT = 1


def _spill(value: Any, place: str, folder: Path) -> dict[str, Any]:
    """Put a long list in a file of its own, and say where."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", place)[:120].lower()
    names = (f"{stem}{f'_{i}' * (i > 1)}" for i in range(1, 10**6))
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


def plain(value: Any, place: str, folder: Path) -> Any:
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


def write_run(run: "Run", folder: Path, report: bool) -> None:
    with replacing(folder) as draft:
        summary: dict[str, Any] = {
            "format": SUMMARY_FORMAT,
            "neurodyn": __version__,
            "title": run.scenario.title,
            "seed": run.scenario.seed,
        }
        for table, result in run.results.items():
            files = {}
            for name, columns in result.data().items():
                files[name] = f"{table}_{name}.csv"
                write_csv(draft / files[name], columns)
            files |= result.write_files(draft)
            entries = {"findings": result.findings(), **result.summary(), "files": files}
            summary[table] = plain(entries, table, draft)
        text = json.dumps(summary, indent=1, allow_nan=False)
        # Keep each innermost list of numbers on one line.
        text = re.sub(
            r"\[\n[-+\d\s.,eaflnrstu]+\]", lambda m: "[" + " ".join(m[0][1:-1].split()) + "]", text
        )
        (draft / "summary.json").write_text(text + "\n", encoding="utf-8")
        if report:
            from neurodyn.scenario.report import write_report

            write_report(run, draft)

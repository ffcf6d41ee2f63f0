"""Replace a scenario's results in a folder without touching anything else in it."""

import json
import os
import re
import shutil
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from neurodyn.bundled import bundled_files
from neurodyn.core.errors import InputError
from neurodyn.files.drafts import clear_drafts, discard, draft_in, write_whole
from neurodyn.scenario.catalog import TABLES
from neurodyn.scenario.document import Scenario
from neurodyn.studies.fingerprint import file_digest
from neurodyn.studies.store import STORE

MANIFEST = ".neurodyn.json"


def name_from(folder: Path, scenario: Scenario) -> str:
    """A bundled name, or the path from the folder, which holds when both are moved together."""
    if scenario.path in bundled_files().values():
        return scenario.path.stem
    try:
        return Path(os.path.relpath(scenario.resolved, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return scenario.resolved.as_posix()


def _json_in(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _own_files(folder: Path) -> dict[str, str]:
    """The files that an earlier run wrote and nobody has changed since, with their digests."""
    if not isinstance(listed := _json_in(folder / MANIFEST).get("files"), dict):
        return {}
    present = (
        p for p in folder.iterdir() if p.name in listed and p.is_file() and not p.is_symlink()
    )
    return {p.name: digest for p in present if (digest := file_digest(p)) in str(listed[p.name])}


def other_owner(folder: Path, scenario: Scenario) -> str | None:
    """The scenario whose results or unfinished study the folder holds, if it is not this one."""
    manifest = _json_in(folder / MANIFEST)
    files = manifest.get("files")
    if not isinstance(files, dict) or not any((folder / name).exists() for name in [*files, STORE]):
        return None
    if (owner := manifest.get("scenario")) is not None:
        return None if owner == name_from(folder, scenario) else str(owner)
    title = _json_in(folder / "summary.json").get("title", "another scenario")
    return None if title == scenario.title else repr(title)


def _free(folder: Path, stem: str) -> Path:
    return next(path for k in count(1) if not (path := folder / f"{stem}-{k}").exists())


def usual_folder(scenario: Scenario) -> Path:
    """results/NAME, or NAME-2 and so on if another scenario of that name has it."""
    stem = scenario.path.stem[:100]
    folders = (Path("results", f"{stem}-{k}" if k > 1 else stem) for k in count(1))
    return next(folder for folder in folders if not other_owner(folder, scenario))


def foreseen(scenario: Scenario, report: bool, name: str) -> bool:
    """Whether the run may write a file of this name."""
    patterns = [r"summary\.json", r"report\.html"] if report else [r"summary\.json"]
    for table in scenario.run_tables:
        patterns += [rf"{table}_{data}\.csv" for data in TABLES[table].data]
        patterns += TABLES[table].files
        if report:
            patterns.append(rf"{table}_[a-z0-9_]+\.(png|gif)")
    return re.fullmatch("|".join(patterns), name) is not None


@dataclass(frozen=True)
class Destination:
    """`inputs` are the files that the run reads. With `replace`, another scenario's results may go."""

    folder: Path
    scenario: Scenario
    inputs: Collection[Path]
    replace: bool = False

    @cached_property
    def _resolved_inputs(self) -> set[Path]:
        return {path.resolve() for path in self.inputs}

    def _is_input(self, name: str) -> bool:
        return (self.folder / name).resolve() in self._resolved_inputs

    def check(self, names: Collection[str]) -> dict[str, str]:
        """Refuse to write `names` over what must stay. Returns the files of the earlier run."""
        folder = self.folder
        if any(place.exists() and not place.is_dir() for place in (folder, *folder.parents)):
            raise InputError("--out", f"{folder} is a file, or inside one; name a folder.")
        if not self.replace and (owner := other_owner(folder, self.scenario)):
            raise InputError(
                "--out",
                f"{folder} holds the results of {owner}; choose another folder, or give --replace "
                "(replace=True in Python) to delete them.",
            )
        own = _own_files(folder)
        for name in (name for name in names if os.path.lexists(folder / name)):
            if self._is_input(name) or name not in own:
                whose = (
                    "this run reads"
                    if self._is_input(name)
                    else "neurodyn did not write, or that was edited since"
                )
                raise InputError(
                    "--out",
                    f"{folder} holds a {name} that {whose}; move it, or choose another folder.",
                )
        return own

    def check_ahead(self, report: bool) -> None:
        """Before the work: that nothing is in the way, and that the folder can be written."""
        present = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []
        names = [name for name in present if foreseen(self.scenario, report, name)]
        # Figures are foreseen only by a pattern, which an image that the run reads may fit.
        self.check([n for n in names if not (n.endswith((".png", ".gif")) and self._is_input(n))])
        with self._draft():
            is_study = any(TABLES[table].stores for table in self.scenario.run_tables)
            if is_study and not (self.folder / MANIFEST).exists():
                self._write_manifest(self.folder, {})  # its store will be there before its results

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        made = [place for place in (self.folder, *self.folder.parents) if not place.exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        clear_drafts(self.folder)
        draft = draft_in(self.folder)
        try:
            draft.mkdir()
            yield draft
        finally:
            discard(draft)
            with suppress(OSError):
                for place in made:
                    place.rmdir()  # succeeds only if the run wrote nothing

    def _write_manifest(self, folder: Path, digests: dict[str, list[str]]) -> None:
        manifest = {"format": 1, "scenario": name_from(folder, self.scenario), "files": digests}
        write_whole(folder / MANIFEST, json.dumps(manifest, indent=1))

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a draft folder, whose files replace the earlier results once all are written."""
        folder = self.folder
        with self._draft() as draft:
            yield draft
            new = {path.name: file_digest(path) for path in sorted(draft.iterdir())}
            try:
                old = self.check(new)
            except InputError as error:  # something got in the way while the run was at work
                aside = _free(folder, "new-results")
                self._write_manifest(draft.rename(aside), {n: [d] for n, d in new.items()})
                raise InputError(error.key, f"{error.problem} This run's are in {aside}.") from None
            if old and not self.replace and "scenario" not in _json_in(folder / MANIFEST):
                # Only their title says that they are this scenario's, so a copy stays.
                (earlier := _free(folder, "earlier-results")).mkdir()
                for name in old:
                    shutil.copy2(folder / name, earlier)
            kept = {name: digest for name, digest in old.items() if self._is_input(name)} | new
            with _uninterrupted():
                # If the process is killed half-way, both generations are still known to be ours.
                both = {name: [d[name] for d in (old, new) if name in d] for name in old | new}
                self._write_manifest(folder, both)
                for name in new:
                    (draft / name).replace(folder / name)
                for name in old.keys() - kept.keys():
                    (folder / name).unlink()
                self._write_manifest(folder, {name: [digest] for name, digest in kept.items()})


@contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

"""Replace the results in a folder without touching anything else in it."""

import hashlib
import json
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neurodyn.core.errors import InputError

MANIFEST = ".neurodyn.json"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_manifest(folder: Path, digests: dict[str, list[str]]) -> None:
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=MANIFEST, delete=False) as draft:
        json.dump({"format": 1, "files": digests}, draft, indent=1)
    Path(draft.name).chmod(0o644)
    Path(draft.name).replace(folder / MANIFEST)


def _own_files(folder: Path) -> dict[str, str]:
    """The files that an earlier run wrote and nobody has changed since, with their digests."""
    try:
        listed = dict(json.loads((folder / MANIFEST).read_text())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    present = (
        p for p in folder.iterdir() if p.name in listed and p.is_file() and not p.is_symlink()
    )
    return {p.name: digest for p in present if (digest := _digest(p)) in listed[p.name]}


def check_folder(folder: Path, names: list[str]) -> dict[str, str]:
    """Refuse to write `names` over files that are not ours. Returns the files that are."""
    if any(place.exists() and not place.is_dir() for place in (folder, *folder.parents)):
        raise InputError("--out", f"{folder} is a file, or inside one; name a folder.")
    own = _own_files(folder)
    for name in names:
        if name not in own and ((folder / name).exists() or (folder / name).is_symlink()):
            raise InputError(
                "--out",
                f"{folder} holds a {name} that neurodyn did not write, or that was edited since; "
                "move it, or choose another folder.",
            )
    return own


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


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a draft folder, whose files replace the earlier results once all are written."""
    check_folder(folder, [])
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=folder))
    try:
        yield draft
        new = {path.name: _digest(path) for path in sorted(draft.iterdir())}
        old = check_folder(folder, list(new))
        with _uninterrupted():
            # If the process is killed half-way, both generations are still known to be ours.
            _write_manifest(folder, {n: [d[n] for d in (old, new) if n in d] for n in old | new})
            for name in new:
                (draft / name).replace(folder / name)
            for name in old.keys() - new.keys():
                (folder / name).unlink()
            _write_manifest(folder, {name: [digest] for name, digest in new.items()})
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # succeeds only if the run wrote nothing

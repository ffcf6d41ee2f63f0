"""Files as bytes and as text."""

import os
from contextvars import ContextVar
from pathlib import Path

from charset_normalizer import from_bytes

from neurodyn.core.errors import InputError

opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)
"""Set this to collect the files that are read."""


def require_file(path: Path, most: int) -> None:
    """Refuse what is not an ordinary file of at most `most` bytes."""
    try:
        if not path.is_file():
            raise InputError("", f"{path} was not found as a file; check its name and folder.")
        size = path.stat().st_size
        path.open("rb").close()
    except OSError as error:
        raise InputError("", f"{str(path)[:200]} cannot be read: {error.strerror}.") from None
    if (paths := opened.get()) is not None:
        paths.add(Path(os.path.abspath(path)))
    if size > most:
        raise InputError(
            "",
            f"{path} has {size / 1e6:,.0f} MB, and the limit for its kind is {most / 1e6:,.0f} MB.",
        )


def read_text(path: Path, most: int) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file."""
    require_file(path, most)
    # The default threshold is meant for prose, and turns down files that are mostly symbols.
    match = from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10.0
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("", f"{path} is not UTF-8, UTF-16 or Windows text; save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")

"""Files as bytes and as text."""

from pathlib import Path

import chardet

from neurodyn.core.errors import InputError
from neurodyn.core.tables.reading import record_file

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")


def require_file(path: Path, most: int) -> None:
    """Refuse what is not an ordinary file of at most `most` bytes."""
    try:
        if not path.is_file():
            raise InputError("", f"{path} was not found as a file; check its name and folder.")
        size = path.stat().st_size
        path.open("rb").close()
    except OSError as error:
        raise InputError("", f"{str(path)[:200]} cannot be read: {error.strerror}.") from None
    record_file(path)
    if size > most:
        raise InputError(
            "",
            f"{path} has {size / 1e6:,.0f} MB, and the limit for its kind is {most / 1e6:,.0f} MB.",
        )


def read_text(path: Path, most: int) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file."""
    require_file(path, most)
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
        "encoding"
    ]
    try:
        text = content.decode(encoding) if encoding else None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(
            "",
            f"{path} is not UTF-8, UTF-16 or Windows text, or holds control characters; save it as plain UTF-8.",
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")

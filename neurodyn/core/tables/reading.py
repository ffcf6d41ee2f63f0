"""Keep account of the files that a piece of work reads, and of what was made of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Reading:
    files: set[Path] = field(default_factory=set)
    findings: dict[str, None] = field(default_factory=dict)  # in order, and each once


_current: ContextVar[Reading | None] = ContextVar("reading", default=None)


@contextmanager
def recording() -> Iterator[Reading]:
    """Collect what is read inside. An enclosing record learns of the files, but not the findings."""
    reading = Reading()
    token = _current.set(reading)
    try:
        yield reading
    finally:
        _current.reset(token)
        if outer := _current.get():
            outer.files |= reading.files


def record_file(path: Path) -> None:
    if reading := _current.get():
        reading.files.add(Path(os.path.abspath(path)))


def record_findings(*sentences: str) -> None:
    if reading := _current.get():
        reading.findings |= dict.fromkeys(sentences)

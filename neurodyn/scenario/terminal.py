"""What the command line shows while it works."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

_QUIET = 0.7  # seconds of work before a progress bar appears


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text that may hold users' names: no control codes, and whatever the encoding."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    """A progress bar on long work in a terminal, and a word on why a first run is slow."""
    from rich.console import Console
    from rich.progress import Progress

    from neurodyn.core.resources import progress
    from neurodyn.kernels.compiler import CACHE, on_compile

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    line = bar.add_task("", total=1)
    began, announced = time.monotonic(), False

    def show(task: str, share: float) -> None:
        if bar.tasks[0].description != task or share < bar.tasks[0].completed:
            bar.reset(line, description=task)
        bar.update(line, completed=min(share, 0.999))
        if time.monotonic() - began > _QUIET:
            bar.start()

    def announce() -> None:
        nonlocal announced
        if not announced:
            announced = True
            when = (
                "This happens once."
                if CACHE
                else "To keep them, set NUMBA_CACHE_DIR to a folder that can be written."
            )
            console.print(f"Compiling kernels for this processor. {when}", highlight=False)

    with ExitStack() as stack:
        stack.callback(progress.reset, progress.set(show))
        stack.callback(lambda: bar.stop() if bar.live.is_started else None)
        stack.enter_context(on_compile(announce))
        yield

"""Threads, progress and memory: what long work needs from the machine."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from neurodyn.core.checks import Array
from neurodyn.core.errors import InputError

T = TypeVar("T")

progress: ContextVar[Callable[[str, float], None]] = ContextVar(
    "progress", default=lambda task, share: None
)
"""Set this to be told the name of the running task and the share of it that is done."""


def thread_count() -> int:
    asked = os.environ.get("NEURODYN_THREADS")
    if not asked:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(
            "NEURODYN_THREADS", f"must be 1 or more, got {asked!r}; change or unset it."
        )
    return int(asked)


def in_chunks(
    task: str,
    work: Callable[[slice, Array], T],
    total: int,
    size: int,
    share: Callable[[], float] | None = None,
) -> Iterator[T]:
    """Yield work(chunk, stop) for consecutive chunks of range(total), in order.

    The calling thread only waits, which keeps it open to Ctrl-C; stop[0] is then set, and kernels
    that see it return. `share` tells the progress of work whose chunks are too few to show it.
    """
    threads = thread_count()
    stop = np.zeros(1, dtype=np.uint8)
    firsts = range(0, total, size)
    running: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(threads, "neurodyn")
    try:
        for done in range(len(firsts)):
            for first in firsts[done + len(running) : done + 2 * threads]:
                running.append(pool.submit(work, slice(first, min(first + size, total)), stop))
            progress.get()(task, share() if share else done / len(firsts))
            while not wait([running[0]], timeout=0.2).done:
                progress.get()(task, share() if share else done / len(firsts))
            yield running.popleft().result()
    finally:
        stop[0] = 1
        pool.shutdown(wait=False, cancel_futures=True)


def for_chunks(
    task: str,
    work: Callable[[slice, Array], object],
    total: int,
    size: int,
    share: Callable[[], float] | None = None,
) -> None:
    """Run `in_chunks` for work that fills arrays in place."""
    deque(in_chunks(task, work, total, size, share), maxlen=0)


def free_memory() -> int:
    """Bytes that can still be used, within a container's limit if there is one."""
    free = int(psutil.virtual_memory().available)
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdecimal():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def require_memory(size: float, key: str, job: str, alternative: str) -> None:
    """Refuse a job of `size` bytes before it starts, if it would not fit."""
    if size > 2**24 and size > 0.9 * (free := free_memory()):
        raise InputError(
            key,
            f"{job} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free; "
            f"{alternative}.",
        )


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)

    return ThreadpoolController()


def one_blas_thread(small: bool = True) -> AbstractContextManager[object]:
    """On small matrices BLAS threads gain nothing, and they spin beside the kernels' own."""
    limit: AbstractContextManager[object] = _thread_pools().limit(
        limits=1 if small else None, user_api="blas"
    )
    return limit

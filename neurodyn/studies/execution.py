"""Run a study's tasks on threads, processes or a Dask cluster, and keep each result as it arrives."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from neurodyn import __version__
from neurodyn.core.errors import InputError, SolverError
from neurodyn.core.resources import progress, thread_count

STORE = ".study.sqlite"
STORE_FORMAT = 1
_WORTH_PROCESSES = 4.0  # seconds of work, below which starting them costs more than it saves

Task = Callable[[], bytes]


@dataclass(frozen=True)
class Place:
    """Where a study runs. With `folder`, finished tasks are stored there and never run again."""

    folder: str | PathLike[str] | None = None
    scheduler: str | None = None  # a Dask scheduler's address
    executor: Executor | None = None


def fingerprint(*things: Any) -> str:
    """Changes with anything that the results depend on."""
    from joblib import hash as digest

    return hashlib.sha256(f"{__version__} {digest(things, 'sha1')}".encode()).hexdigest()


@contextmanager
def _store(folder: str | PathLike[str] | None) -> Iterator[sqlite3.Connection]:
    """SQLite's transactions leave a killed run or a full disk with whole tasks only."""
    path = Path(folder, STORE) if folder is not None else None
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path or "", timeout=30, isolation_level=None)) as store:
            if store.execute("PRAGMA user_version").fetchone()[0] > STORE_FORMAT:
                raise InputError(
                    "", f"{path} is from a newer neurodyn; upgrade, or choose another folder."
                )
            store.execute(f"PRAGMA user_version = {STORE_FORMAT}")
            store.execute(
                "CREATE TABLE IF NOT EXISTS done (study TEXT, task INTEGER, result BLOB, "
                "PRIMARY KEY (study, task))"
            )
            yield store
    except sqlite3.OperationalError as error:
        raise OSError(
            f"{path} cannot be written ({error}). Finished work is kept; make room and run again."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            "", f"{path} is damaged ({error}); delete it to start the study afresh."
        ) from None


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler", "needs Dask; install neurodyn's `cluster` extra.") from None
    try:
        client: Any = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            "--scheduler", f"{address} does not answer ({error}); start `dask scheduler`."
        ) from None
    with client:
        progress.get()("Waiting for a worker", 0.0)
        client.wait_for_workers(1)
        yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 4)


@contextmanager
def _executor(place: Place, in_processes: bool) -> Iterator[tuple[Executor, int]]:
    workers = thread_count()
    if place.executor:
        yield place.executor, workers
    elif place.scheduler:
        with _cluster(place.scheduler) as found:
            yield found
    elif in_processes:
        from loky import ProcessPoolExecutor

        single = dict.fromkeys(("NEURODYN_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
        pool = ProcessPoolExecutor(workers, timeout=10, env=single)
        try:
            yield pool, workers
        finally:
            pool.shutdown(kill_workers=True)
    else:
        threads = ThreadPoolExecutor(workers, "neurodyn")
        try:
            yield threads, workers
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


def run_tasks(
    name: str,
    study: str,
    task_of: Callable[[int], Task],
    count: int,
    place: Place,
    frees_threads: bool = False,
) -> Iterator[bytes]:
    """The results of tasks 0 to count − 1, in order. `study` is the fingerprint of what they depend on.

    Tasks that hold Python's lock go to processes, once the first few show that there is enough work.
    """
    with _store(place.folder) as store:
        finished = {
            task for (task,) in store.execute("SELECT task FROM done WHERE study = ?", [study])
        }
        waiting = [task for task in reversed(range(count)) if task not in finished]

        def keep(task: int, result: bytes) -> None:
            store.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", [study, task, result])
            finished.add(task)
            progress.get()(name, len(finished) / count)

        local = not (place.scheduler or place.executor or frees_threads)
        times: list[float] = []
        while (
            waiting
            and local
            and (
                thread_count() == 1
                or len(times) < 2
                or len(waiting) < 2
                or times[-1] * len(waiting) < _WORTH_PROCESSES
            )
        ):
            began, task, outer = time.monotonic(), waiting.pop(), progress.get()
            token = progress.set(lambda *_, show=outer: show(name, len(finished) / count))
            try:
                result = task_of(task)()
            finally:
                progress.reset(token)
            keep(task, result)
            times.append(time.monotonic() - began)
        if waiting:
            with _executor(place, not frees_threads) as (executor, workers):
                running: dict[Future[bytes], int] = {}
                while waiting or running:
                    while waiting and len(running) < 2 * workers:
                        task = waiting.pop()
                        running[executor.submit(task_of(task))] = task
                    progress.get()(name, len(finished) / count)
                    for future in wait(running, 0.2, FIRST_COMPLETED).done:
                        try:
                            keep(running.pop(future), future.result())
                        except BrokenExecutor:
                            raise SolverError(
                                "A worker process died, perhaps out of memory. "
                                "Finished work is kept; run again."
                            ) from None
        for (result,) in store.execute(
            "SELECT result FROM done WHERE study = ? ORDER BY task", [study]
        ):
            yield result

"""Time two ways of doing a job, turn about, and report the ratio with its spread."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ROUNDS = 5


class Missing(Exception):
    """A peer is not installed. The message says how to get it."""


@dataclass(frozen=True)
class Timed:
    """An answer from a peer that timed itself, to leave out its start-up."""

    seconds: float
    answer: Any


def timed(call: Callable[[], Any]) -> Timed:
    began = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - began, answer)


def figure(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"


def race(
    job: str,
    ours: Callable[[], Any],
    peer_name: str,
    peer: Callable[[], Any],
    compare: Callable[[Any, Any], str],
    target: float,
    rounds: int = ROUNDS,
) -> None:
    """Print one row. `compare` describes the agreement, and raises if the answers differ."""
    ours()  # loads the kernels
    pairs = []
    for _ in range(rounds):
        theirs = timed(peer)
        time.sleep(0.2)  # lets the peer's threads stop spinning
        pairs.append((timed(ours), theirs))
    agreement = compare(pairs[0][0].answer, pairs[0][1].answer)
    ratios = [theirs.seconds / mine.seconds for mine, theirs in pairs]
    mine, theirs = (statistics.median(pair[k].seconds for pair in pairs) for k in (0, 1))
    ratio = statistics.median(ratios)
    print(
        f"| {job} | {mine:.3g} s | {peer_name}, {theirs:.3g} s "
        f"| {figure(ratio)}× ({figure(min(ratios))}–{figure(max(ratios))}) "
        f"| {target:g}×, {'met' if ratio >= target else 'missed'} | {agreement} |",
        flush=True,
    )

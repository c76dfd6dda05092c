"""What an engine hands back: its answers, and what they cost."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Fill(NamedTuple):
    day: str
    # Its place in the universe.
    symbol: int
    # Negative for a sale.
    quantity: float
    price: float


@dataclass
class Outcome:
    """Of one strategy. The figures have the names of Picket's JSON."""

    fills: list[Fill]
    figures: dict[str, float] = field(default_factory=dict)


# A peer's run returns this, so that putting its answers into the common form is not timed.
Collect = Callable[[], list[Outcome]]


class Cost(NamedTuple):
    wall: float
    cpu: float


FREE = Cost(0, 0)


@dataclass
class Result:
    outcomes: list[Outcome]
    # From the files to the answers.
    cost: Cost
    megabytes: float
    # The part of the cost that reads the files, where it can be told apart.
    reading: Cost = FREE
    # CPU-seconds from the start of the process to its first answers.
    first: float = 0


def cpu_seconds() -> float:
    """Of every thread, and of the child processes that have been waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work: Callable[[], T]) -> tuple[T, Cost]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    answer = work()
    return answer, Cost(time.perf_counter() - wall, cpu_seconds() - cpu)


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.wall for cost in costs), statistics.median(cost.cpu for cost in costs))

"""Checks a peer's answers against Picket's."""

import csv
import gzip
import math
from datetime import datetime

from engines.results import Fill, Outcome
from engines.workloads import Workload

PRICE_TOLERANCE = 1e-9
FIGURE_TOLERANCE = 1e-6


def opens(workload: Workload) -> dict[str, float]:
    """By day. None for the made-up symbols, which open where they closed."""
    if workload.bars.is_dir():
        return {}
    with gzip.open(workload.bars, "rt") as file:
        rows = list(csv.DictReader(file))
    return {datetime.strptime(row["Date"], workload.date_format).date().isoformat(): float(row["Open"]) for row in rows}


def in_order(fills: list[Fill]) -> list[Fill]:
    """Engines differ in which symbol they fill first on a day."""
    return sorted(fills, key=lambda fill: (fill.day, fill.symbol))


def same_price(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=PRICE_TOLERANCE)


def same_figure(one: float, other: float) -> bool:
    """A figure that does not exist, such as the win rate without trades, is NaN or infinite."""
    return math.isclose(one, other, rel_tol=FIGURE_TOLERANCE) or not (math.isfinite(one) or math.isfinite(other))


def check(name: str, workload: Workload, ours: list[Outcome], theirs: list[Outcome], fills_at_open: bool = True) -> str:
    """Says what agreed, or ends the program at the first difference.

    A peer that does not fill at the open may have another price, but only where Picket's is the open.
    """
    excused = {} if fills_at_open else opens(workload)
    fills = other_prices = 0
    for params, our, their in zip(workload.strategies(), ours, theirs, strict=True):
        where = f"{name} differs from Picket in {workload.name} with {params}"
        for expected, found in zip(in_order(our.fills), in_order(their.fills), strict=False):
            priced_alike = same_price(expected.price, found.price)
            at_open = same_price(expected.price, excused.get(expected.day, math.nan))
            if expected[:3] != found[:3] or not (priced_alike or at_open):
                raise SystemExit(f"{where}: {found}, not {expected}")
            other_prices += not priced_alike
        if len(our.fills) != len(their.fills):
            raise SystemExit(f"{where}: {len(their.fills)} fills, not {len(our.fills)}")
        for figure, value in their.figures.items():
            if not same_figure(value, our.figures[figure]):
                raise SystemExit(f"{where}: {figure} is {value}, not {our.figures[figure]}")
        fills += len(our.fills)
    if not fills:
        raise SystemExit(f"nothing traded in {workload.name}, so there is nothing to compare")
    prices = f", but for the price of {other_prices:,} that Picket made at the open" if other_prices else ""
    figures = f", and each strategy's {len(theirs[0].figures)} figures" if theirs[0].figures else ""
    return f"{name} agrees on all {fills:,} fills{prices}{figures}"

"""Made-up daily bars for a universe of symbols."""

import datetime
import random
from pathlib import Path

YEARS = 20


def trading_days() -> list[str]:
    days = (datetime.date(2000, 1, 3) + datetime.timedelta(count) for count in range(YEARS * 366))
    return [day.isoformat() for day in days if day.weekday() < 5][: YEARS * 252]


def write_symbol(path: Path, seed: int, days: list[str], *, actions: bool) -> None:
    """A random walk that opens where it closed. With `actions` it pays each quarter, and splits when it has doubled."""
    chance, close = random.Random(seed), 100.0
    rows = ["date,open,high,low,close,volume" + (",dividend,split" if actions else "")]
    for index, day in enumerate(days):
        split = 1 if not actions else 2 if close > 200 else 0.5 if close < 25 else 1
        start = close / split
        close = start * (0.9703 + 0.06 * chance.random())
        high, low = max(start, close) + 0.2, min(start, close) - 0.2
        dividend = 0.25 if (index + seed) % 63 == 0 else 0
        row = f"{day},{start:.2f},{high:.2f},{low:.2f},{close:.2f},{100_000 + index}"
        rows.append(f"{row},{dividend},{split}" if actions else row)
    path.write_text("\n".join(rows) + "\n")

"""The work that every engine does."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from walks import trading_days, write_symbol

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "sample-data" / "sp500.csv.gz"

# The size of a sweep that the slow engines can run too.
SMALL = 100
SYMBOLS = 500

Params = dict[str, float]


@dataclass(frozen=True)
class Workload:
    # Also the name of the function that runs it in each peer's module.
    name: str
    script: str
    bars: Path
    date_format: str
    grid: dict[str, Sequence[float]]
    cash: int

    def strategies(self) -> list[Params]:
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]

    def files(self) -> list[Path]:
        return sorted(self.bars.iterdir()) if self.bars.is_dir() else [self.bars]

    @property
    def days(self) -> int:
        file = self.files()[0]
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        return len(text.splitlines()) - 1


def periods(first: int, strategies: int) -> range:
    """One for every ten strategies. A larger sweep packs them closer, so that its strategies still trade."""
    step = 5 if strategies <= SMALL else 1
    return range(first, first + strategies // 10 * step, step)


def crossover(strategies: int) -> Workload:
    grid: dict[str, Sequence[float]] = {"fast": range(5, 15), "slow": periods(20, strategies), "size": [10]}
    return Workload("crossover", "sma_cross.star", SAMPLE, "%m/%d/%Y", grid, 10_000_000)


def brackets(strategies: int) -> Workload:
    grid: dict[str, Sequence[float]] = {
        "trend": periods(50, strategies),
        "target_atrs": [1 + quarters / 4 for quarters in range(10)],
        "dip_atrs": [1.0],
        "stop_atrs": [3.0],
        "patience": [15],
        "size": [10],
    }
    return Workload("brackets", "dip_buyer.star", SAMPLE, "%m/%d/%Y", grid, 10_000_000)


def rotation(folder: Path) -> Workload:
    """Writes its bars into the folder, without splits and dividends: no peer books them."""
    days = trading_days()
    for seed in range(SYMBOLS):
        write_symbol(folder / f"S{seed:04}.csv", seed, days, actions=False)
    grid: dict[str, Sequence[float]] = {"period": [126], "top": [SYMBOLS // 10], "invested": [0.95]}
    return Workload("rotation", "momentum_rotation.star", folder, "%Y-%m-%d", grid, 1_000_000)

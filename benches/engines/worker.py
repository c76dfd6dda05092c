"""Runs one workload on one peer, in a process of its own so that the memory and the start-up are the peer's alone.

Usage: python -m engines.worker FILE, which holds the pickled request and then the result.
"""

import gc
import importlib
import os
import pickle
import sys
from pathlib import Path

from engines import tables
from engines.results import Collect, Cost, Result, cpu_seconds, median, timed
from engines.workloads import Workload
from peaks import note_peaks


def measure(peer: str, workload: Workload, warm_runs: int) -> Result:
    """With no warm runs, the first run is the one that counts."""
    module = importlib.import_module(f"engines.with_{peer}")

    def run() -> tuple[Collect, Cost, Cost]:
        bars, reading = timed(lambda: tables.read(workload, module.COLUMNS[workload.name]))
        collect, rest = timed(lambda: getattr(module, workload.name)(bars, workload))
        return collect, reading, Cost(reading.wall + rest.wall, reading.cpu + rest.cpu)

    collect, reading, cost = run()
    first, costs = cpu_seconds(), []
    for _ in range(warm_runs):
        # Otherwise the peak would hold two runs.
        del collect
        gc.collect()
        collect, reading, cost = run()
        costs.append((reading, cost))
    if costs:
        reading, cost = median([part for part, _ in costs]), median([whole for _, whole in costs])
    peaks: dict[int, int] = {}
    note_peaks(os.getpid(), peaks)
    return Result(collect(), cost, sum(peaks.values()) * 1024 / 1e6, reading, first)


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_bytes(pickle.dumps(measure(*pickle.loads(file.read_bytes()))))

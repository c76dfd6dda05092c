"""Times a monthly rotation over made-up universes, with the reading of their files.

Usage: python3 benches/rotation.py PICKET [SYMBOLS ...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peaks import note_peaks
from walks import trading_days, write_symbol

RUNS = 3
SCRIPT = Path(__file__).parent.parent / "examples" / "momentum_rotation.star"


def measure(command: list[str]) -> tuple[float, float, int]:
    """Wall seconds, the sum of the processes' peaks in MB, and the number of fills."""
    peaks: dict[int, int] = {}
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.01)
        seconds = time.monotonic() - started
        if process.returncode != 0:
            sys.exit("the backtest failed")
        output.seek(0)
        return seconds, sum(peaks.values()) * 1024 / 1e6, json.load(output)["results"][0]["trades"]


def main(picket: str, sizes: list[int]) -> None:
    days, written = trading_days(), 0
    print("symbols  seconds  MB  fills")
    with tempfile.TemporaryDirectory() as folder:
        for size in sorted(sizes):
            for seed in range(written, size):
                write_symbol(Path(folder) / f"S{seed:04}.csv", seed, days, actions=True)
            written = size
            command = [picket, "backtest", str(SCRIPT), "--bars", folder, f"--param=top={max(size // 10, 1)}", "--json"]
            seconds, memory, fills = zip(*(measure(command) for _ in range(RUNS)), strict=True)
            print(f"{size:7}  {statistics.median(seconds):7.2f}  {max(memory):.0f}  {fills[0]}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], [int(size) for size in sys.argv[2:]] or [50, 500, 5000])

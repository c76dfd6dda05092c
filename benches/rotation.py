"""Times a monthly rotation over made-up universes, with the reading of their files.

Usage: python3 benches/rotation.py PICKET [SYMBOLS ...]
"""

import datetime
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

YEARS = 20
RUNS = 3
SCRIPT = Path(__file__).parent.parent / "examples" / "momentum_rotation.star"


def trading_days() -> list[str]:
    days = (datetime.date(2000, 1, 3) + datetime.timedelta(count) for count in range(YEARS * 366))
    return [day.isoformat() for day in days if day.weekday() < 5][: YEARS * 252]


def write_symbol(path: Path, seed: int, days: list[str]) -> None:
    """A random walk that pays each quarter, and splits when it has doubled."""
    chance, close, rows = random.Random(seed), 100.0, ["date,open,high,low,close,volume,dividend,split\n"]
    for index, day in enumerate(days):
        split = 2 if close > 200 else 0.5 if close < 25 else 1
        start = close / split
        close = start * (0.9703 + 0.06 * chance.random())
        high, low = max(start, close) + 0.2, min(start, close) - 0.2
        dividend = 0.25 if (index + seed) % 63 == 0 else 0
        rows.append(f"{day},{start:.2f},{high:.2f},{low:.2f},{close:.2f},{100_000 + index},{dividend},{split}\n")
    path.write_text("".join(rows))


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Keeps the highest resident memory, in kB, of a process and of each of its sandboxes."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                # Until it runs its own program, a child shows its parent's memory.
                if b"--sandbox-child" in Path(f"/proc/{child}/cmdline").read_bytes():
                    note_peaks(int(child), peaks)
    except (OSError, IndexError):
        pass  # It has just ended.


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
                write_symbol(Path(folder) / f"S{seed:04}.csv", seed, days)
            written = size
            command = [picket, "backtest", str(SCRIPT), "--bars", folder, f"--param=top={max(size // 10, 1)}", "--json"]
            seconds, memory, fills = zip(*(measure(command) for _ in range(RUNS)), strict=True)
            print(f"{size:7}  {statistics.median(seconds):7.2f}  {max(memory):.0f}  {fills[0]}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], [int(size) for size in sys.argv[2:]] or [50, 500, 5000])

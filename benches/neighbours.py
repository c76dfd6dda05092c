"""How long a cheap strategy waits beside busy ones, and the most memory that a role takes meanwhile.

Usage: python3 benches/neighbours.py PICKET [CASE...]. Leave the machine otherwise idle.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

CHEAP = "def on_bar(ctx):\n    order(1 - 2 * (ctx.bar.number % 2))\n"
REPLACING = """PARAMS = {"k": 1}
def on_bar(ctx):
    cancel_all()
    for i in range(50):
        order(0.01, limit=1 + i)
"""
SLOW = """PARAMS = {"k": 1, "work": 1}
def on_bar(ctx):
    max(range(ctx.params.work))
"""
FEW_FLOODING = """PARAMS = {"k": 1}
def on_bar(ctx):
    for i in range(100 if ctx.params.k <= 16 else 0):
        order(0.01, limit=1 + i / 100, bars=1)
"""
SLOW_CALL_SECONDS = 0.06
SAMPLES = 30
PATIENCE_SECONDS = 150


def bars(symbol: str, numbers: range) -> list[dict[str, str]]:
    first = datetime(2000, 1, 1, tzinfo=UTC)
    values = dict.fromkeys(["open", "high", "low", "close", "volume"], "100")
    return [
        {"symbol": symbol, "timeframe": "1d", "time": (first + timedelta(n)).isoformat(), **values} for n in numbers
    ]


@dataclass
class Stack:
    pid: int
    url: str
    token: str

    def call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers)) as answer:
            return json.load(answer)

    def add(self, name: str, source: str, symbol: str, **params: object) -> None:
        self.call("strategies", {"name": name, "source": source, "symbol": symbol, "timeframe": "1d", "params": params})

    def trades(self, name: str) -> int:
        return int(self.call(f"strategies/{name}/pnl")["trades"])

    def delays(self, symbol: str, pause: float) -> str:
        """From sending each bar until the ledger has the cheap strategy's fill on it."""
        self.add("cheap", CHEAP, symbol)
        self.call("bars", bars(symbol, range(1)))
        delays = []
        for number in range(1, SAMPLES + 1):
            time.sleep(pause)
            started = time.monotonic()
            self.call("bars", bars(symbol, range(number, number + 1)))
            while self.trades("cheap") < number:
                if time.monotonic() - started > PATIENCE_SECONDS:
                    return f"no fill after {PATIENCE_SECONDS} s"
                time.sleep(0.02)
            delays.append(time.monotonic() - started)
        return f"bar to ledger: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s of {SAMPLES}"

    def peak_megabytes(self) -> int:
        """Of the largest role or sandbox."""
        peaks, parents = [], [str(self.pid)]
        while parents:
            process = Path("/proc", parents.pop())
            if (process / "exe").resolve() == Path(f"/proc/{self.pid}/exe").resolve():
                lines = (process / "status").read_text().splitlines()
                peaks += [int(line.split()[1]) for line in lines if line.startswith("VmHWM")]
                parents += [pid for file in process.glob("task/*/children") for pid in file.read_text().split()]
        return max(peaks) // 1024


def wait_until(condition: Callable[[], object], pause: float) -> float:
    started = time.monotonic()
    while not condition():
        time.sleep(pause)
    return time.monotonic() - started


@contextmanager
def running(picket: str) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as folder:
        up = subprocess.Popen([picket, "up", "--dir", folder], stdout=subprocess.DEVNULL)
        try:
            env = Path(folder, "env")
            wait_until(lambda: env.exists() or up.poll() is not None, 0.1)
            settings = dict(line.split("=", 1) for line in env.read_text().splitlines() if "=" in line)
            yield Stack(up.pid, settings["PICKET_URL"], settings["PICKET_TOKEN"])
        finally:
            up.terminate()
            up.wait()


def replacing(stack: Stack) -> str:
    """1,000 strategies each replace 50 orders on every bar of a long replay. The cheap one is on another symbol."""
    stack.add("busy", REPLACING, "BUSY", k=list(range(1000)))
    stack.call("bars", bars("BUSY", range(5000)))
    time.sleep(5)
    return stack.delays("CALM", 0.3)


def slow(stack: Stack) -> str:
    """200 scripts of 60 ms a call get the same bars as the cheap one."""
    work, probes = 1_000_000, 20
    stack.add("probe", SLOW, "PROBE", work=work)
    stack.call("bars", bars("PROBE", range(probes)))
    call_seconds = wait_until(lambda: stack.call("settled")["settled"], 0.01) / probes
    stack.add("slow", SLOW, "SAME", k=list(range(200)), work=round(work * SLOW_CALL_SECONDS / call_seconds))
    return stack.delays("SAME", 1.0)


def flooding(stack: Stack) -> str:
    """16 of 2,048 strategies place 100 orders on each of 2,048 bars. The cheap one gets the same bars."""
    count = 2048
    stack.add("flood", FEW_FLOODING, "SAME", k=list(range(1, count + 1)))
    stack.add("cheap", CHEAP, "SAME")
    stack.call("bars", bars("SAME", range(count)))
    served = wait_until(lambda: stack.trades("cheap") == count - 1, 0.05)
    rest = wait_until(lambda: stack.call("settled")["settled"], 0.5)
    return f"the cheap strategy has all its fills after {served:.1f} s, and all is done after {served + rest:.0f} s"


def main() -> None:
    picket, *names = sys.argv[1:]
    for case in [replacing, slow, flooding]:
        if case.__name__ in names or not names:
            with running(picket) as stack:
                print(f"{case.__name__}: {case(stack)}; largest process {stack.peak_megabytes()} MB", flush=True)


if __name__ == "__main__":
    main()

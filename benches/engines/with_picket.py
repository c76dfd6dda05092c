"""The workloads in Picket, through its command line. The times include starting each command."""

import ctypes
import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines.results import Fill, Outcome, Result, median, timed
from engines.workloads import ROOT, Workload
from peaks import note_peaks

FIGURES = ["net_pnl", "equity", "return", "max_drawdown_ratio", "sharpe", "trades", "win_rate", "exposure", "charges"]
PATIENCE = 300
PR_SET_CHILD_SUBREAPER = 36


def arguments(workload: Workload) -> list[str]:
    """Whole shares, since NautilusTrader's equities have no fractions."""
    params = [f"--param={name}={','.join(map(str, values))}" for name, values in workload.grid.items()]
    return [str(ROOT / "examples" / workload.script), *params, f"--cash={workload.cash}", "--lot=1"]


def call(command: list[str], env: dict[str, str] | None = None) -> Any:
    return json.loads(subprocess.check_output([*command, "--json"], env=env, timeout=PATIENCE))


def fill(shown: dict[str, str], symbol: int) -> Fill:
    sign = 1 if shown["side"] == "buy" else -1
    return Fill(shown["time"][:10], symbol, sign * float(shown["quantity"]), float(shown["price"]))


def outcomes(command: list[str], workload: Workload) -> list[Outcome]:
    answer = call(command)
    places = {symbol: place for place, symbol in enumerate(answer["symbols"])}
    found = {
        tuple(run["params"][name] for name in workload.grid): Outcome(
            [fill(shown, places[shown["symbol"]]) for shown in run["fills"]],
            {name: float("nan" if run[name] is None else run[name]) for name in FIGURES},
        )
        for run in answer["results"]
    }
    return [found[tuple(params.values())] for params in workload.strategies()]


def megabytes(command: list[str]) -> float:
    """In a run of its own, since watching takes CPU."""
    peaks: dict[int, int] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.001)
    return sum(peaks.values()) * 1024 / 1e6


def run_whole(command: list[str]) -> None:
    """Also waits for any sandbox that outlives the command, whose CPU time would otherwise go uncounted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0)
    if process.wait() != 0:
        raise SystemExit("the backtest failed")
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-process.pid, 0)


def backtest(program: str, workload: Workload, runs: int) -> Result:
    """Times the plain command, which works out every strategy's figures to rank them."""
    command = [program, "backtest", f"--bars={workload.bars}", *arguments(workload)]
    answers = outcomes(command, workload)
    costs = [timed(lambda: run_whole(command))[1] for _ in range(runs)]
    return Result(answers, median(costs), megabytes(command))


def fleet(program: str, workload: Workload) -> tuple[list[Outcome], float]:
    """The wall time from adding the strategies until the ledger has every fill, on a stack that is already up."""
    with tempfile.TemporaryDirectory() as folder:
        stack = subprocess.Popen([program, "up", "--dir", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            env = wait_until_ready(stack, Path(folder, "env"))
            started = time.perf_counter()
            call([program, "strategy", "add", *arguments(workload), "--name=s", "--symbol=S", "--timeframe=1d"], env)
            call([program, "bars", "replay", str(workload.bars), "--symbol=S", "--wait"], env)
            wall = time.perf_counter() - started
            call([program, "verify", "--replay"], env)
            swept = [name for name, values in workload.grid.items() if len(values) > 1]
            names = ["-".join(["s", *(str(params[name]) for name in swept)]) for params in workload.strategies()]
            fills = [call([program, "strategy", "fills", name], env) for name in names]
            return [Outcome([fill(shown, 0) for shown in own]) for own in fills], wall
        finally:
            stack.terminate()
            stack.wait(PATIENCE)


def wait_until_ready(stack: subprocess.Popen[bytes], file: Path) -> dict[str, str]:
    deadline = time.monotonic() + PATIENCE
    while not file.exists():
        if stack.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("`picket up` failed; run it by hand to see why")
        time.sleep(0.1)
    return dict(os.environ) | dict(line.split("=", 1) for line in file.read_text().splitlines())

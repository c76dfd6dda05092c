"""Runs each workload on every engine, checks that their answers agree, and only then compares times."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from engines import agreement, report, with_picket, workloads
from engines.peers import BACKTRADER, PEERS, Peer
from engines.workloads import SMALL, Workload

SWEEPS = {"crossover": workloads.crossover, "brackets": workloads.brackets}
WORKLOADS = [*SWEEPS, "rotation", "fleet"]


def read_options() -> argparse.Namespace:
    keys = [peer.key for peer in PEERS]
    parser = argparse.ArgumentParser(prog="benches/peers", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} [default: all]")
    parser.add_argument("--peers", default=",".join(keys), help="some of these, or none [default: %(default)s]")
    parser.add_argument("--large", type=int, default=1000, help="strategies in the large sweeps, or 0 [default: 1000]")
    parser.add_argument("--runs", type=int, default=5, help="for the medians of Picket and vectorbt [default: 5]")
    parser.add_argument("--picket", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environments", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = set(options.peers.split(",")) - {"none"}
    if unknown := [*(set(options.workloads) - set(WORKLOADS)), *(chosen - set(keys))]:
        parser.error(f"no such workload or peer: {', '.join(unknown)}")
    if options.large and (options.large <= SMALL or options.large % 10):
        parser.error(f"--large takes a multiple of 10 above {SMALL}, or 0")
    if options.runs < 1:
        parser.error("--runs takes 1 or more")
    options.peers = [peer for peer in PEERS if peer.key in chosen]
    return options


def backtest(options: argparse.Namespace, workload: Workload, peers: list[Peer], cache: Path) -> None:
    strategies, symbols = len(workload.strategies()), len(workload.files())
    print(f"\n{workload.name}: {strategies:,} × {workload.script} on {symbols} × {workload.days:,} bars")
    picket = with_picket.backtest(options.picket, workload, options.runs)
    results, cold = {}, {}
    for peer in peers:
        if peer.compiles and not (cache / peer.key).exists():
            cold[peer.name] = peer.run(options.environments, cache, workload)
        result = results[peer.name] = peer.run(options.environments, cache, workload, options.runs * peer.compiles)
        print(f"  {agreement.check(peer.name, workload, picket.outcomes, result.outcomes, peer.fills_at_open)}")
    report.table(picket, results, strategies * symbols * workload.days)
    for name, result in cold.items():
        report.start_up(name, result, results[name])


def fleet(options: argparse.Namespace, cache: Path) -> None:
    workload, others = workloads.crossover(SMALL), {}
    print(f"\nfleet: {SMALL} × {workload.script} on 1 × {workload.days:,} bars")
    expected = with_picket.backtest(options.picket, workload, 1).outcomes
    outcomes, wall = with_picket.fleet(options.picket, workload)
    print(f"  {agreement.check('The fleet', workload, expected, outcomes)}")
    if BACKTRADER in options.peers:
        # The fleet uses every core, so backtrader also gets to, with a part of the sweep on each.
        fast = workload.grid["fast"]
        for count in sorted({1, min(len(os.sched_getaffinity(0)), len(fast))}):
            shares = [fast[len(fast) * part // count : len(fast) * (part + 1) // count] for part in range(count)]
            parts = [replace(workload, grid=workload.grid | {"fast": share}) for share in shares]
            with ThreadPoolExecutor(count) as pool:
                results = list(pool.map(lambda part: BACKTRADER.run(options.environments, cache, part), parts))
            name, outcomes = f"backtrader × {count}", [outcome for result in results for outcome in result.outcomes]
            print(f"  {agreement.check(name, workload, expected, outcomes)}")
            others[name] = max(result.cost.wall for result in results)
    report.fleet(wall, others)


def main() -> None:
    options = read_options()
    print(report.LEGEND)
    for name in options.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as bars:
            if name == "fleet":
                fleet(options, Path(cache))
            elif name == "rotation":
                backtest(options, workloads.rotation(Path(bars)), options.peers, Path(cache))
            else:
                backtest(options, SWEEPS[name](SMALL), options.peers, Path(cache))
                if options.large:
                    fast = [peer for peer in options.peers if peer.compiles]
                    backtest(options, SWEEPS[name](options.large), fast, Path(cache))
        sys.stdout.flush()


if __name__ == "__main__":
    main()

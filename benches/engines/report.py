"""Prints the times."""

from engines.results import Result

LEGEND = """\
Times run from the bar files to the answers. Picket's include starting its processes; a peer's leave out Python's
start and its imports, and vectorbt is warm. Lead is a peer's CPU time over Picket's, so below 1 the peer wins.
In memory is the same without the peer's reading of the files. A bar counts once for each strategy and symbol."""


def table(picket: Result, peers: dict[str, Result], bars: int) -> None:
    def row(name: str, result: Result) -> str:
        wall, cpu = result.cost
        return f"  {name:<17}{wall:>8.3f}{cpu:>8.3f}{bars / cpu:>16,.0f}{result.megabytes:>9,.0f}"

    print(f"  {'Engine':<17}{'Wall s':>8}{'CPU s':>8}{'Bars per CPU s':>16}{'Peak MB':>9}{'Lead':>8}{'In memory':>11}")
    print(row("Picket", picket))
    for name, result in peers.items():
        lead, in_memory = (cpu / picket.cost.cpu for cpu in (result.cost.cpu, result.cost.cpu - result.reading.cpu))
        print(f"{row(name, result)}{lead:>8.2f}{in_memory:>11.2f}")


def start_up(name: str, cold: Result, cached: Result) -> None:
    print(
        f"  {name}, from Python's start to its first answers: {cold.first:.1f} CPU s and {cold.megabytes:,.0f} MB cold,"
        f" {cached.first:.1f} CPU s with Numba's cache"
    )


def fleet(wall: float, others: dict[str, float]) -> None:
    print(f"  {'Engine':<25}{'Wall s':>8}{'Lead':>8}")
    print(f"  {'Picket, into the ledger':<25}{wall:>8.3f}")
    for name, other in others.items():
        print(f"  {name:<25}{other:>8.3f}{other / wall:>8.2f}")

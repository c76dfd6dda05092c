"""The rotation's monthly decision, for the peers whose strategies are plain Python."""

from engines.workloads import Params


def rebalance(
    params: Params, closes: list[float], before: list[float], held: dict[int, int], equity: float
) -> list[tuple[int, int]]:
    """The symbols' places and the quantities to trade, with the sales first."""
    momentum = [now / then - 1 for now, then in zip(closes, before, strict=True)]
    best = sorted(range(len(closes)), key=momentum.__getitem__, reverse=True)[: int(params["top"])]
    stake = equity * params["invested"] / params["top"]
    targets = dict.fromkeys(held, 0) | {place: int(stake / closes[place]) for place in best if momentum[place] > 0}
    trades = [(place, target - held.get(place, 0)) for place, target in targets.items()]
    return sorted((trade for trade in trades if trade[1]), key=lambda trade: trade[1])

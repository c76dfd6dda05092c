"""The workloads in backtrader: one `Cerebro`, preloaded data, `runonce`, and no observers or analyzers.

A sweep's strategies share the `Cerebro` and their indicators, which is several times as fast as `optstrategy`.
They then share an account too, so each tracks its own position and none gets figures.
"""

from array import array
from collections.abc import Callable
from typing import Any

import backtrader as bt

from engines.results import Collect, Fill, Outcome
from engines.rotating import rebalance
from engines.tables import Bars
from engines.workloads import Params, Workload

PRICES = ["open", "high", "low", "close"]
COLUMNS = {"crossover": PRICES, "brackets": PRICES, "rotation": PRICES}


class Columns(bt.feed.DataBase):
    """Loads whole columns, where the stock feeds go row by row."""

    params = (("days", None),)

    def preload(self) -> None:
        table, blank = self.p.dataname, array("d", [0]) * len(self.p.days)
        for name in self.getlinealiases():
            column = array("d", table[name].to_numpy().tobytes()) if name in table else blank
            getattr(self.lines, name).array = self.p.days if name == "datetime" else column
        self.home()


class PromptBroker(bt.brokers.BackBroker):
    """Lets a bracket's exits meet the bar of their entry, as Picket does. The stock broker starts them a bar later."""

    def _bracketize(self, order: bt.Order, cancel: bool = False) -> None:
        super()._bracketize(order, cancel)
        while self._toactivate:
            self._toactivate.popleft().activate()

    def _try_exec_limit(self, order: bt.Order, popen: float, phigh: float, plow: float, plimit: float) -> None:
        entry = order.parent and order.parent.executed
        if entry and entry.dt == order.data.datetime[0] and entry.price != popen:
            # The high may have come before the entry, so only the close counts.
            popen, phigh = entry.price, order.data.close[0]
        super()._try_exec_limit(order, popen, phigh, plow, plimit)


class Base(bt.Strategy):
    def __init__(self, values: Params, indicators: dict[Any, Any]) -> None:
        self.values, self.indicators = values, indicators
        self.filled: list[bt.Order] = []

    def shared(self, kind: Callable[..., Any], period: float) -> Any:
        """The first strategy to ask owns the indicator. It is NaN for the others until it is warm."""
        if (kind, period) not in self.indicators:
            self.indicators[kind, period] = kind(self.data, period=period).lines[0]
        return self.indicators[kind, period]

    def notify_order(self, order: bt.Order) -> None:
        if order.status == order.Completed:
            self.filled.append(order)


class SmaCross(Base):
    def __init__(self, values: Params, indicators: dict[Any, Any]) -> None:
        super().__init__(values, indicators)
        self.fast, self.slow = self.shared(bt.ind.SMA, values["fast"]), self.shared(bt.ind.SMA, values["slow"])
        self.last_gap, self.long = 0.0, False

    def next(self) -> None:
        # Faster than `CrossOver`, which adds lines to work out and advance.
        gap = self.fast[0] - self.slow[0]
        if gap * self.last_gap < 0 and (gap > 0) != self.long:
            self.long = gap > 0
            (self.buy if self.long else self.sell)(size=self.values["size"])
        self.last_gap = gap or self.last_gap


class DipBuyer(Base):
    def __init__(self, values: Params, indicators: dict[Any, Any]) -> None:
        super().__init__(values, indicators)
        self.trend, self.swing = self.shared(bt.ind.SMA, values["trend"]), self.shared(bt.ind.ATR, 14)
        self.bracket: list[bt.Order] = []
        self.number = self.placed = self.entered = 0

    def notify_order(self, order: bt.Order) -> None:
        if order.status == order.Completed:
            self.filled.append(order)
            if order.isbuy():
                self.entered = self.number + 1
            else:
                self.entered, self.bracket = 0, []

    def next(self) -> None:
        self.number += 1
        p = self.values
        if self.entered:
            if self.number - self.entered >= p["patience"]:
                self.cancel(self.bracket[1])
                self.sell(size=p["size"])
            return
        # `valid` takes a date, and the script counts bars.
        if self.bracket and self.number - self.placed == 3:
            self.cancel(self.bracket[0])
            self.bracket = []
        if not self.bracket:
            swing = self.swing[0]
            bid = self.data.close[0] - p["dip_atrs"] * swing
            if bid > self.trend[0]:
                stop, target = max(bid - p["stop_atrs"] * swing, bid / 2), bid + p["target_atrs"] * swing
                self.bracket = self.buy_bracket(size=p["size"], price=bid, stopprice=stop, limitprice=target)
                self.placed = self.number


class Rotation(Base):
    month = 0

    def next(self) -> None:
        period, month = int(self.values["period"]), self.data.datetime.date().month
        if len(self) <= period or month == self.month:
            return
        self.month = month
        closes, before = [data.close[0] for data in self.datas], [data.close[-period] for data in self.datas]
        held = {data.place: position.size for data, position in self.broker.positions.items() if position}
        for place, quantity in rebalance(self.values, closes, before, held, self.broker.getvalue()):
            (self.buy if quantity > 0 else self.sell)(self.datas[place], size=abs(quantity))


def run(kind: type[Base], bars: Bars, workload: Workload, broker: bt.brokers.BackBroker) -> Collect:
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.setbroker(broker)
    broker.setcash(workload.cash)
    # Funds are checked again at the fill.
    broker.set_checksubmit(False)
    days = array("d", map(bt.date2num, bars.days.to_pydatetime()))
    for place, table in enumerate(bars.tables):
        cerebro.adddata(Columns(dataname=table, days=days)).place = place
    indicators: dict[Any, Any] = {}
    for values in workload.strategies():
        cerebro.addstrategy(kind, values, indicators)
    strategies = cerebro.run()

    def fill(order: bt.Order) -> Fill:
        done = order.executed
        return Fill(bt.num2date(done.dt).date().isoformat(), order.data.place, done.size, done.price)

    return lambda: [Outcome([fill(order) for order in strategy.filled]) for strategy in strategies]


def crossover(bars: Bars, workload: Workload) -> Collect:
    return run(SmaCross, bars, workload, bt.brokers.BackBroker())


def brackets(bars: Bars, workload: Workload) -> Collect:
    return run(DipBuyer, bars, workload, PromptBroker())


def rotation(bars: Bars, workload: Workload) -> Collect:
    return run(Rotation, bars, workload, bt.brokers.BackBroker())

"""The workloads in NautilusTrader: a `BacktestEngine` with no logging, risk checks or analysis.

The crossovers share one engine and their indicators. No strategy gets figures.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nautilus_trader.backtest.engine import BacktestEngine
from nautilus_trader.common.actor import Actor
from nautilus_trader.config import BacktestEngineConfig, LoggingConfig, RiskEngineConfig, StrategyConfig
from nautilus_trader.indicators import SimpleMovingAverage
from nautilus_trader.model import Bar, BarType, Money, Price, Quantity, Venue
from nautilus_trader.model.currencies import USD
from nautilus_trader.model.enums import AccountType, OmsType, OrderSide, OrderType
from nautilus_trader.model.events import OrderFilled
from nautilus_trader.model.instruments import Equity
from nautilus_trader.portfolio.config import PortfolioConfig
from nautilus_trader.trading.strategy import Strategy

from engines.results import Collect, Fill, Outcome
from engines.rotating import rebalance
from engines.tables import Bars
from engines.workloads import Params, Workload

PRICES = ["open", "high", "low", "close"]
COLUMNS = {"crossover": PRICES, "brackets": PRICES, "rotation": PRICES}
VENUE = Venue("SIM")
DECIMALS = 9
ATR_PERIOD = 14


def bar_type(place: int) -> BarType:
    return BarType.from_str(f"S{place}.{VENUE}-1-DAY-LAST-EXTERNAL")


class Market(Actor):
    """Works out each indicator once a bar. It subscribes first, so it sees a bar before the strategies do."""

    def __init__(self, bars: Bars) -> None:
        super().__init__()
        self.days = bars.days
        self.types = [bar_type(place) for place in range(len(bars.tables))]
        self.averages: dict[float, SimpleMovingAverage] = {}
        self.number, self.close, self.swing = -1, 0.0, 0.0

    def average(self, period: float) -> SimpleMovingAverage:
        return self.averages.setdefault(period, SimpleMovingAverage(period))

    def on_start(self) -> None:
        self.subscribe_bars(self.types[-1])

    def on_bar(self, bar: Bar) -> None:
        self.number += 1
        if self.number:
            # Its own ATR starts from another value than TA-Lib's, which Picket follows.
            true_range = max(bar.high.as_double(), self.close) - min(bar.low.as_double(), self.close)
            self.swing += (true_range - self.swing) / min(self.number, ATR_PERIOD)
        self.close = bar.close.as_double()
        for average in self.averages.values():
            average.update_raw(self.close)


class Base(Strategy):
    def __init__(self, tag: int, values: Params, market: Market) -> None:
        super().__init__(StrategyConfig(order_id_tag=str(tag), log_events=False, log_commands=False))
        self.values, self.market = values, market
        self.filled: list[OrderFilled] = []

    def on_start(self) -> None:
        # The last symbol's bar ends a day.
        self.subscribe_bars(self.market.types[-1])

    def on_order_filled(self, event: OrderFilled) -> None:
        self.filled.append(event)

    def trade(self, place: int, quantity: float) -> None:
        side = OrderSide.BUY if quantity > 0 else OrderSide.SELL
        instrument = self.market.types[place].instrument_id
        self.submit_order(self.order_factory.market(instrument, side, Quantity.from_int(abs(quantity))))


class SmaCross(Base):
    def __init__(self, tag: int, values: Params, market: Market) -> None:
        super().__init__(tag, values, market)
        self.fast, self.slow = market.average(values["fast"]), market.average(values["slow"])
        self.last_gap, self.long = 0.0, False

    def on_bar(self, bar: Bar) -> None:
        if not self.slow.initialized:
            return
        gap = self.fast.value - self.slow.value
        if gap * self.last_gap < 0 and (gap > 0) != self.long:
            self.long = gap > 0
            self.trade(0, self.values["size"] if self.long else -self.values["size"])
        self.last_gap = gap or self.last_gap


class DipBuyer(Base):
    def __init__(self, tag: int, values: Params, market: Market) -> None:
        super().__init__(tag, values, market)
        self.trend = market.average(values["trend"])
        self.bracket: list[Any] = []
        self.placed = self.entered = 0

    def on_order_filled(self, event: OrderFilled) -> None:
        self.filled.append(event)
        if event.is_buy:
            self.entered = self.market.number + 1
        else:
            self.entered, self.bracket = 0, []

    def on_bar(self, bar: Bar) -> None:
        p, market = self.values, self.market
        if self.entered:
            if market.number - self.entered >= p["patience"]:
                self.cancel_order(self.bracket[1])
                self.trade(0, -p["size"])
            return
        # An expiry is a time, and the script counts bars.
        if self.bracket and market.number - self.placed == 3:
            self.cancel_order(self.bracket[0])
            self.bracket = []
        bid = market.close - p["dip_atrs"] * market.swing
        if not self.bracket and self.trend.initialized and bid > self.trend.value:
            orders = self.order_factory.bracket(
                bar.bar_type.instrument_id,
                OrderSide.BUY,
                Quantity.from_int(p["size"]),
                entry_order_type=OrderType.LIMIT,
                entry_price=Price(bid, DECIMALS),
                sl_trigger_price=Price(max(bid - p["stop_atrs"] * market.swing, bid / 2), DECIMALS),
                tp_price=Price(bid + p["target_atrs"] * market.swing, DECIMALS),
                tp_post_only=False,
            )
            self.bracket, self.placed = orders.orders, market.number
            self.submit_order_list(orders)


class Rotation(Base):
    def __init__(self, tag: int, values: Params, market: Market) -> None:
        super().__init__(tag, values, market)
        self.month = 0
        self.places = {kind.instrument_id: place for place, kind in enumerate(market.types)}

    def on_bar(self, bar: Bar) -> None:
        period, month = int(self.values["period"]), self.market.days[self.market.number].month
        if self.market.number < period or month == self.month:
            return
        self.month = month
        # The cache keeps every symbol's bars, so no other needs a subscription.
        closes = [self.cache.bar(kind).close.as_double() for kind in self.market.types]
        before = [self.cache.bar(kind, period).close.as_double() for kind in self.market.types]
        held = {self.places[one.instrument_id]: int(one.signed_qty) for one in self.cache.positions_open()}
        cash = self.portfolio.account(VENUE).balance_total(USD).as_double()
        equity = cash + sum(quantity * closes[place] for place, quantity in held.items())
        for place, quantity in rebalance(self.values, closes, before, held, equity):
            self.trade(place, quantity)


def load(bars: Bars) -> list[Bar]:
    """All in one list, since each `add_data` sorts everything again."""
    times = bars.days.as_unit("ns").asi8.astype("uint64")
    # Picket by default ignores the volume, where this would split an order that is large against it.
    volume = np.full(len(times), 1e9)
    streams = [
        Bar.from_raw_arrays_to_list(
            bar_type(place), DECIMALS, 0, *(table[name].to_numpy(copy=True) for name in PRICES), volume, times, times
        )
        for place, table in enumerate(bars.tables)
    ]
    return [bar for day in zip(*streams, strict=True) for bar in day]


def run(kind: type[Base], batch: list[Params], bars: Bars, data: list[Bar], cash: int) -> list[list[OrderFilled]]:
    config = BacktestEngineConfig(
        logging=LoggingConfig(bypass_logging=True),
        risk_engine=RiskEngineConfig(bypass=True),
        portfolio=PortfolioConfig(bar_updates=False),
        run_analysis=False,
    )
    engine, market = BacktestEngine(config), Market(bars)
    # Only the rotation reads its balance. An account that keeps none takes a third off a sweep's time.
    frozen = kind is not Rotation
    engine.add_venue(
        VENUE,
        OmsType.NETTING,
        AccountType.MARGIN if frozen else AccountType.CASH,
        [Money(cash, USD)],
        base_currency=USD,
        frozen_account=frozen,
        # A bracket's stop must fill if the price has already passed it.
        reject_stop_orders=False,
    )
    tick, share = Price(10**-DECIMALS, DECIMALS), Quantity.from_int(1)
    for name in (one.instrument_id for one in market.types):
        engine.add_instrument(Equity(name, name.symbol, USD, DECIMALS, tick, share, 0, 0))
    engine.add_data(data)
    engine.add_actor(market)
    strategies = [kind(tag, values, market) for tag, values in enumerate(batch)]
    engine.add_strategies(strategies)
    engine.run()
    engine.dispose()
    return [strategy.filled for strategy in strategies]


def outcomes(filled: list[list[OrderFilled]], bars: Bars) -> list[Outcome]:
    """It fills a market order at once, at the close. Such a fill is dated a bar later, when the others make theirs."""
    days = list(bars.days.strftime("%Y-%m-%d"))
    numbers = {time: number for number, time in enumerate(bars.days.as_unit("ns").asi8.tolist())}

    def fills(events: list[OrderFilled]) -> Iterator[Fill]:
        for event in events:
            number = numbers[event.ts_event] + (event.order_type == OrderType.MARKET)
            if number < len(days):
                quantity = event.last_qty.as_double() * (1 if event.is_buy else -1)
                yield Fill(days[number], int(event.instrument_id.symbol.value[1:]), quantity, event.last_px.as_double())

    return [Outcome(list(fills(events))) for events in filled]


def crossover(bars: Bars, workload: Workload) -> Collect:
    filled = run(SmaCross, workload.strategies(), bars, load(bars), workload.cash)
    return lambda: outcomes(filled, bars)


def brackets(bars: Bars, workload: Workload) -> Collect:
    """An engine for each strategy: in a shared one, a resting order's fill can keep another's from filling."""
    data = load(bars)
    filled = [run(DipBuyer, [values], bars, data, workload.cash)[0] for values in workload.strategies()]
    return lambda: outcomes(filled, bars)


def rotation(bars: Bars, workload: Workload) -> Collect:
    filled = run(Rotation, workload.strategies(), bars, load(bars), workload.cash)
    return lambda: outcomes(filled, bars)

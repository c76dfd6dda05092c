"""The workloads in vectorbt, on its Rust engine, which is faster than its Numba one.

It gets arrays rather than labelled frames, and each average once: `MA.run` works one out for every strategy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import vectorbt as vbt
from vectorbt.generic.dispatch import crossed_above_1d, rolling_mean_1d

from engines import kernels
from engines.kernels import Array
from engines.results import Collect, Fill, Outcome
from engines.tables import Bars
from engines.workloads import Params, Workload

COLUMNS = {"crossover": ["open", "close"], "brackets": ["open", "high", "low", "close"], "rotation": ["open", "close"]}
# Strategies in one `Portfolio`. Batches of 25 to 1,000 are no faster.
BATCH = 100

# Final equity, drawdown, Sharpe ratio for one bar, and exposure, from a `Portfolio` and its symbols' closes.
Curve = Callable[[Any, Array], tuple[Array, Array, Array, Array]]


def stock_curve(portfolio: Any, close: Array) -> tuple[Array, Array, Array, Array]:
    sharpe = portfolio.sharpe_ratio(freq="1D", year_freq="1D")
    # For several symbols, `position_coverage` is the mean of theirs.
    exposure = portfolio.position_mask().mean()
    return portfolio.final_value(), -portfolio.max_drawdown(), sharpe, exposure


def simulate(bars: Bars, workload: Workload, close: Array, curve: Curve, trade: Callable[..., Any]) -> Collect:
    """Runs `trade` on each batch of strategies, and works out the figures of Picket's table."""
    strategies, symbols = workload.strategies(), len(bars.tables)
    bars_a_year = len(bars.days) * 365.25 / ((bars.days[-1] - bars.days[0]).days + 1)
    batches = []
    for first in range(0, len(strategies), BATCH):
        portfolio = trade(strategies[first : first + BATCH], init_cash=workload.cash, fillna_close=False)
        equity, drawdown, sharpe, exposure = curve(portfolio, close)
        # With several symbols a position is also trimmed, which `trades` would count.
        round_trips = portfolio.positions if symbols > 1 else portfolio.trades
        figures = {
            "net_pnl": equity - workload.cash,
            "equity": equity,
            "return": equity / workload.cash - 1,
            "max_drawdown_ratio": drawdown,
            "sharpe": sharpe * bars_a_year**0.5,
            "trades": portfolio.orders.count(),
            "win_rate": round_trips.closed.win_rate(),
            "exposure": exposure,
            "charges": portfolio.orders.fees.sum(),
        }
        batches.append((portfolio.order_records, figures))
    return lambda: [outcome for orders, figures in batches for outcome in outcomes(bars, orders, figures)]


def outcomes(bars: Bars, orders: Array, figures: dict[str, Array]) -> list[Outcome]:
    days = list(bars.days.strftime("%Y-%m-%d"))
    rows = np.column_stack([np.atleast_1d(values) for values in figures.values()]).tolist()
    found = [Outcome([], dict(zip(figures, row, strict=True))) for row in rows]
    for column, bar, size, price, is_sale in orders[["col", "idx", "size", "price", "side"]].tolist():
        strategy, symbol = divmod(column, len(bars.tables))
        found[strategy].fills.append(Fill(days[bar], symbol, -size if is_sale else size, price))
    return found


def crossover(bars: Bars, workload: Workload, curve: Curve = stock_curve) -> Collect:
    opens, close = (bars.tables[0][name].to_numpy() for name in COLUMNS["crossover"])
    averages = {period: rolling_mean_1d(close, period) for period in {*workload.grid["fast"], *workload.grid["slow"]}}

    def trade(batch: list[Params], **terms: Any) -> Any:
        entries, exits = np.zeros((2, len(close), len(batch)), dtype=bool)
        for column, params in enumerate(batch):
            fast, slow = averages[params["fast"]], averages[params["slow"]]
            # A bar later, to fill at the next open.
            entries[1:, column] = crossed_above_1d(fast, slow)[:-1]
            exits[1:, column] = crossed_above_1d(slow, fast)[:-1]
        size = batch[0]["size"]
        return vbt.Portfolio.from_signals(close[:, None], entries, exits, size=size, price=opens[:, None], **terms)

    return simulate(bars, workload, close[:, None], curve, trade)


def brackets(bars: Bars, workload: Workload, curve: Curve = stock_curve) -> Collect:
    """vectorbt has no resting limit orders, so a kernel finds the fills' prices."""
    opens, high, low, close = (bars.tables[0][name].to_numpy() for name in COLUMNS["brackets"])
    averages = {period: rolling_mean_1d(close, period) for period in workload.grid["trend"]}
    swing = kernels.average_true_range(high, low, close, 14)

    def trade(batch: list[Params], **terms: Any) -> Any:
        buys, sales = np.full((2, len(batch), len(close)), np.nan)
        for column, p in enumerate(batch):
            rules = p["dip_atrs"], p["target_atrs"], p["stop_atrs"], p["patience"]
            kernels.buy_dips((opens, high, low, close), swing, averages[p["trend"]], rules, buys[column], sales[column])
        # Only `flexible` takes two orders on a bar. Calling it just on bars with a fill makes a run three times as fast.
        return vbt.Portfolio.from_order_func(
            np.broadcast_to(close[:, None], buys.T.shape),
            kernels.next_order,
            float(batch[0]["size"]),
            buys,
            sales,
            flexible=True,
            segment_mask=~(np.isnan(buys) & np.isnan(sales)).T,
            fill_pos_record=False,
            **terms,
        )

    return simulate(bars, workload, close[:, None], curve, trade)


def rotation(bars: Bars, workload: Workload, curve: Curve = stock_curve) -> Collect:
    """Sizes its own orders: `targetpercent` rounds the trade to whole shares, where Picket rounds the target."""
    opens, close = (
        np.array([table[name].to_numpy() for table in bars.tables]).T.copy() for name in COLUMNS["rotation"]
    )

    def trade(batch: list[Params], **terms: Any) -> Any:
        (p,), months = batch, bars.days.month.to_numpy()
        period, held, cash = int(p["period"]), np.zeros(close.shape[1]), terms["init_cash"]
        sizes = np.full(close.shape, np.nan)
        turns = np.tile(np.arange(close.shape[1]), (len(close), 1))
        for bar in period + np.flatnonzero(np.diff(months[period:-1], prepend=0)):
            momentum = close[bar] / close[bar - period] - 1
            best = np.argsort(-momentum, kind="stable")[: p["top"]]
            best, target = best[momentum[best] > 0], np.zeros_like(held)
            target[best] = np.floor((cash + held @ close[bar]) * p["invested"] / p["top"] / close[bar, best])
            sizes[bar + 1], held = target - held, target
            cash -= sizes[bar + 1] @ opens[bar + 1]
            # Sales first. `call_seq="auto"` would sort on every bar.
            turns[bar + 1] = np.argsort(sizes[bar + 1])
        return vbt.Portfolio.from_orders(
            close, sizes, price=opens, group_by=True, cash_sharing=True, call_seq=turns, **terms
        )

    return simulate(bars, workload, close, curve, trade)

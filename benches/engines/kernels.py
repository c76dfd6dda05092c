"""The loops that a user of vectorbt has to write, compiled by Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from vectorbt.portfolio.enums import NoOrder, OrderSide
from vectorbt.portfolio.nb import order_nb

Array = Any
F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    return cast(F, numba.njit(cache=True, error_model="numpy")(function))


@compiled
def average_true_range(high: Array, low: Array, close: Array, period: int) -> Array:
    """Wilder's. vectorbt's own is smoothed in another way."""
    swing = np.zeros(len(close))
    for bar in range(1, len(close)):
        true_range = max(high[bar], close[bar - 1]) - min(low[bar], close[bar - 1])
        swing[bar] = swing[bar - 1] + (true_range - swing[bar - 1]) / min(bar, period)
    return swing


@compiled
def buy_dips(
    prices: tuple[Array, ...], swing: Array, trend: Array, rules: tuple[float, ...], buys: Array, sales: Array
) -> None:
    """Follows `dip_buyer.star`, and writes the price of each fill at its bar."""
    opens, high, low, close = prices
    dip_atrs, target_atrs, stop_atrs, patience = rules
    placed = entered = -1
    bid = stop = target = 0.0
    for bar in range(len(close)):
        first, top = opens[bar], high[bar]
        if placed >= 0 and low[bar] <= bid:
            if first > bid:
                # The high may have come before the entry, so only the close counts.
                first, top = bid, close[bar]
            buys[bar], entered, placed = first, bar, -1
        if entered >= 0:
            if bar - entered > patience or not stop < first < target:
                sales[bar] = first
            elif low[bar] <= stop:
                sales[bar] = stop
            elif top >= target:
                sales[bar] = target
            else:
                continue
            entered = -1
        if placed < 0 or bar - placed == 3:
            bid = close[bar] - dip_atrs * swing[bar]
            stop, target = max(bid - stop_atrs * swing[bar], bid / 2), bid + target_atrs * swing[bar]
            placed = bar if bid > trend[bar] else -1


@compiled
def next_order(context: Any, size: float, buys: Array, sales: Array) -> tuple[int, Any]:
    column, bar = context.from_col, context.i
    if context.call_idx == 0 and not np.isnan(buys[column, bar]):
        return column, order_nb(size, buys[column, bar])
    if context.last_position[column] > 0 and not np.isnan(sales[column, bar]):
        return column, order_nb(-size, sales[column, bar])
    return -1, NoOrder


@compiled
def walk_equity(orders: Array, close: Array, opening: Array) -> Array:
    """Rows of final equity, drawdown, Sharpe ratio for one bar, and exposure. Orders are by strategy, then by bar."""
    (bars, symbols), figures, done = close.shape, np.empty((4, len(opening))), 0
    for strategy, cash in enumerate(opening):
        held, first = np.zeros(symbols), strategy * symbols
        last = peak = cash
        drawdown = total = squares = exposed = 0.0
        for bar in range(bars):
            while done < len(orders) and orders[done].idx == bar and orders[done].col < first + symbols:
                order, done = orders[done], done + 1
                quantity = order.size if order.side == OrderSide.Buy else -order.size
                held[order.col - first] += quantity
                cash -= quantity * order.price + order.fees
            worth = 0.0
            for symbol in range(symbols):
                worth += held[symbol] * close[bar, symbol]
            equity = cash + worth
            change, last, peak = equity / last - 1, equity, max(peak, equity)
            total, squares, exposed = total + change, squares + change * change, exposed + (worth != 0)
            drawdown = max(drawdown, 1 - equity / peak)
        deviation = np.sqrt((squares - total * total / bars) / (bars - 1))
        figures[:, strategy] = last, drawdown, total / bars / deviation, exposed / bars
    return figures

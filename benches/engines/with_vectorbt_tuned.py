"""vectorbt with one compiled loop in place of its methods for the equity curve's figures.

Those methods build several arrays of every bar by every strategy, which takes about half of a run.
"""

from functools import partial
from typing import Any

import numpy as np

from engines import kernels, with_vectorbt
from engines.kernels import Array

COLUMNS = with_vectorbt.COLUMNS


def own_curve(portfolio: Any, close: Array) -> tuple[Array, Array, Array, Array]:
    opening = np.array(portfolio.init_cash, dtype=float, ndmin=1)
    equity, drawdown, sharpe, exposure = kernels.walk_equity(portfolio.order_records, close, opening)
    return equity, drawdown, sharpe, exposure


crossover = partial(with_vectorbt.crossover, curve=own_curve)
brackets = partial(with_vectorbt.brackets, curve=own_curve)
rotation = partial(with_vectorbt.rotation, curve=own_curve)

"""Writes talib.csv: TA-Lib's values for some bars of the S&P 500 sample.

Each column is headed by the script expression that must give it. Needs `pip install 'TA-Lib>=0.8'`.
The bars count as hourly ones from `START`, in New York, so that a session has several.
"""

import csv
import gzip
import math
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import talib
from numpy.typing import NDArray

Line = NDArray[np.float64]

HERE = Path(__file__).parent
# Every warm-up, then bars far enough on that recursions no longer start at the first bar.
BARS = [*range(40), 76, 77, 100, *range(99, 5031, 200), 700, 1300, 2500, 3750, 5030]
START = datetime(2024, 1, 1, tzinfo=UTC)


def session_vwap(prices: Line, volumes: Line) -> Line:
    zone = ZoneInfo("America/New_York")
    dates = [(START + timedelta(hours=bar)).astimezone(zone).date() for bar in range(len(prices))]
    sessions = (slice(dates.index(date), bar + 1) for bar, date in enumerate(dates))
    return np.array([np.average(prices[session], weights=volumes[session]) for session in sessions])


def ichimoku(high: Line, low: Line) -> list[Line]:
    """TA-Lib gives the spans at the bar that they are worked out on, and not where they are drawn."""
    conversion, base, *spans = talib.ICHIMOKU(high, low, 9, 26, 52)
    return together(conversion, base, *(np.concatenate([np.full(26, np.nan), span[:-26]]) for span in spans))


def together(*lines: Line | NDArray[np.int32]) -> list[Line]:
    """A reading has all of its lines or none."""
    return [np.where(np.isnan(lines).any(axis=0), np.nan, line) for line in lines]


def denoised(lines: tuple[Line, ...]) -> list[Line]:
    """TA-Lib's running sums leave about 1e-14 where a stochastic is 0."""
    return [np.where(np.abs(line) < 1e-11, 0.0, line) for line in lines]


def main() -> None:
    with gzip.open(HERE / "../../../sample-data/sp500.csv.gz", "rt") as sample:
        rows = list(csv.DictReader(sample))
    opening, high, low, close, volume = (
        np.array([float(row[name]) for row in rows]) for name in ("Open", "High", "Low", "Close", "Volume")
    )
    typical = talib.TYPPRICE(high, low, close)
    rsi = talib.RSI(close, 14)
    columns = {
        "sma(10)": talib.SMA(close, 10),
        "sma(5, 'volume')": talib.SMA(volume, 5),
        "sma(5, 'ohlc4')": talib.SMA(talib.AVGPRICE(opening, high, low, close), 5),
        "ema(20)": talib.EMA(close, 20),
        "ema(3, 'hl2')": talib.EMA(talib.MEDPRICE(high, low), 3),
        "wma(9, 'open')": talib.WMA(opening, 9),
        "rsi(14)": talib.RSI(close, 14),
        "rsi(2)": talib.RSI(close, 2),
        "atr(14)": talib.ATR(high, low, close, 14),
        "adx(14)": talib.ADX(high, low, close, 14),
        "adx(3)": talib.ADX(high, low, close, 3),
        "cci(20)": talib.CCI(high, low, close, 20),
        "roc(10)": talib.ROC(close, 10),
        "obv()": talib.OBV(close, volume),
        "vwap(15)": talib.SUM(typical * volume, 15) / talib.SUM(volume, 15),
        "stddev(20)": talib.STDDEV(close, 20),
        "highest(20)": talib.MAX(high, 20),
        "lowest(20)": talib.MIN(low, 20),
        "dema(10)": talib.DEMA(close, 10),
        "tema(10, 'high')": talib.TEMA(high, 10),
        "kama()": talib.KAMA(close),
        "kama(10)": talib.KAMA(close, 10),
        "hma()": talib.HMA(close),
        "hma(15)": talib.HMA(close, 15),
        "mfi()": talib.MFI(high, low, close, volume),
        "sar()": talib.SAR(high, low),
        "sar(0.005, 0.05)": talib.SAR(high, low, 0.005, 0.05),
        "plus_di()": talib.PLUS_DI(high, low, close),
        "minus_di()": talib.MINUS_DI(high, low, close),
        "williams_r()": talib.WILLR(high, low, close),
        "percent_rank()": talib.PERCENTRANK(close),
        "session_vwap()": session_vwap(typical, volume),
        "correlation(20, 'close', 'volume')": talib.CORREL(close, volume, 20),
        "beta(20, 'high', 'low')": talib.BETA(low, high, 20),
        "sma(9, lambda ago: rsi(14, ago=ago))": talib.SMA(rsi, 9),
        "ema(9, lambda ago: rsi(14, ago=ago))": talib.EMA(rsi, 9),
        "kama(10, lambda ago: rsi(14, ago=ago))": talib.KAMA(rsi, 10),
        "rsi(5, lambda ago: obv(ago=ago))": talib.RSI(talib.OBV(close, volume), 5),
        "vwap(5, lambda ago: rsi(14, ago=ago))": talib.SUM(rsi * volume, 5) / talib.SUM(volume, 5),
        "correlation(9, lambda ago: rsi(14, ago=ago), 'low')": talib.CORREL(rsi, low, 9),
    }
    for call, lines in {
        "macd()": talib.MACD(close, 12, 26, 9),
        "bollinger(20, 2.5)": talib.BBANDS(close, 20, 2.5, 2.5),
        "stochastic(14, 3, 5)": talib.STOCH(high, low, close, fastk_period=14, slowk_period=3, slowd_period=5),
        "stochastic_rsi()": denoised(talib.STOCH(rsi, rsi, rsi, fastk_period=14, slowk_period=3, slowd_period=3)),
        "stochastic_rsi(14, 5, 1, 3)": denoised(talib.STOCHRSI(close, 14, 5, 3)),
        "aroon()": talib.AROON(high, low),
        "keltner()": talib.KC(high, low, close),
        "keltner(5, 1.5, 12)": talib.KC(high, low, close, 5, 12, 1.5),
        "donchian()": talib.DONCHIAN(high, low),
        "ichimoku()": ichimoku(high, low),
        "supertrend()": together(*talib.SUPERTREND(high, low, close)),
        "heikin_ashi()": talib.HA(opening, high, low, close),
        "linear_regression()": (talib.LINEARREG(close), talib.LINEARREG_SLOPE(close)),
    }.items():
        columns |= {f"{call}[{index}]": line for index, line in enumerate(lines)}

    with (HERE / "talib.csv").open("w", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["bar", *columns])
        for bar in sorted(BARS):
            values = (line[bar] for line in columns.values())
            writer.writerow([bar, *("" if math.isnan(value) else f"{value:.12g}" for value in values)])


if __name__ == "__main__":
    main()

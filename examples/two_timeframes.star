# Buy short dips, but only while the trend of a longer timeframe is up. On hourly bars, try --param trend=1d.

PARAMS = {"trend": "1w", "trend_period": 20, "period": 5, "low": 30, "high": 65, "share": 0.5}

def on_bar(ctx):
    p = ctx.params
    rising = bar(timeframe=p.trend).close > ema(p.trend_period, timeframe=p.trend)
    if rising and crossed_below(rsi(p.period), p.low):
        order_target_percent(p.share)
    elif not rising or rsi(p.period) > p.high:
        order_target(0)

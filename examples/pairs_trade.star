# When the ratio of two prices strays from its mean, sell the dear one and buy the cheap one until it is back.
#   picket backtest pairs_trade.star --bars KO=ko.csv --bars PEP=pep.csv --param a=KO --param b=PEP

PARAMS = {"a": "SP500", "b": "NASDAQ", "period": 40, "entry": 2.0, "share": 0.45}

def on_bar(ctx):
    p = ctx.params

    def ratio(ago):
        return bar(ago, symbol=p.a).close / bar(ago, symbol=p.b).close

    spread = stddev(p.period, ratio)
    z = (ratio(0) - sma(p.period, ratio)) / spread if spread else 0
    held = ctx.positions.get(p.a, 0)
    if not ctx.positions and abs(z) > p.entry:
        share = -p.share if z > 0 else p.share
        rebalance({p.a: share, p.b: -share})
    elif held * z > 0:
        rebalance({})

# Keep two symbols at fixed shares of equity, and restore them every few months.
#   picket backtest fixed_mix.star --bars prices/ --param first=SPY --param second=TLT

PARAMS = {"first": "SP500", "second": "NASDAQ", "share": 0.6, "invested": 0.98, "months": 3}

def on_bar(ctx):
    p = ctx.params
    period = (ctx.now.year * 12 + ctx.now.month - 1) // p.months
    if ctx.state.get("period") != period:
        ctx.state["period"] = period
        rebalance({p.first: p.invested * p.share, p.second: p.invested * (1 - p.share)})

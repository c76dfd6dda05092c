# Buy a dip in an uptrend with a limit order that expires. Its fill brings a stop
# and a profit target. Give up if neither is reached in time.

PARAMS = {"trend": 100, "dip_atrs": 1.0, "target_atrs": 2.0, "stop_atrs": 3.0, "patience": 15, "size": 10}

def on_bar(ctx):
    p = ctx.params
    if ctx.position == 0:
        swing = atr(14)
        bid = ctx.bar.close - p.dip_atrs * swing
        if not ctx.orders and bid > sma(p.trend):
            stop = max(bid - p.stop_atrs * swing, bid / 2)
            order(p.size, limit=bid, bars=3, stop_loss=stop, take_profit=bid + p.target_atrs * swing)
    elif ctx.fills:
        ctx.state["entered"] = ctx.bar.number
    elif ctx.bar.number - ctx.state.get("entered", 0) >= p.patience:
        order_target(0)

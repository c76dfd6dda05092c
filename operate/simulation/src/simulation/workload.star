# Counts bars in its state, so that one bar lost or repeated changes every later fill.
PARAMS = {"every": 2}

def on_bar(ctx):
    seen = ctx.state.get("seen", 0) + 1
    ctx.state["seen"] = seen
    if seen % ctx.params.every != 0:
        return
    if len(ctx.symbols) > 1:
        rebalance({s: (0.1 + (seen + i) % 4 / 10) for i, s in enumerate(ctx.symbols)})
    else:
        close = ctx.bar.close
        side = 1 if close > sma(2) else -1
        order_target(side * (1 + seen % 5), stop_loss=close - side, take_profit=close + side)

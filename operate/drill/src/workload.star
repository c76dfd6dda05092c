# Trades often, and counts bars in its state, so that one bar lost or repeated changes every later fill.
PARAMS = {"period": 5, "every": 3}

def on_bar(ctx):
    average = sma(ctx.params.period)
    close = ctx.bar.close
    seen = ctx.state.get("seen", 0) + 1
    ctx.state["seen"] = seen
    if seen % (4 * ctx.params.every) == 0:
        cancel_all()
        order(1, limit=ctx.bar.low, trail=0.02)
    elif seen % ctx.params.every == 0:
        side = 1 if close > average else -1
        order_target(side * (1 + seen % 5), stop_loss=close - 2 * side, take_profit=close + 3 * side)
    elif seen % 7 == 0 and ctx.position:
        order(-ctx.position, trail=0.01)

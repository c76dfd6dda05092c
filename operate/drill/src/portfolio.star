# Trades every few moments and counts them, so that one moment lost, repeated or closed otherwise changes every later fill.
PARAMS = {"every": 2}

def on_bar(ctx):
    seen = ctx.state.get("seen", 0) + 1
    ctx.state["seen"] = seen
    if seen % ctx.params.every == 0:
        ranked = sorted(ctx.symbols, key=lambda s: roc(3, symbol=s))
        rebalance({s: (0.8 if s == ranked[0] else -0.1 if s == ranked[-1] else 0.3) + seen % 5 / 100 for s in ranked})

# Channel breakout in the manner of the Turtles: buy a close above the recent
# high with a trailing stop, and sell a close below the recent low.

PARAMS = {"entry": 20, "exit": 10, "stop_atrs": 3.0, "size": 10}

def on_bar(ctx):
    p = ctx.params
    close = ctx.bar.close
    if close > highest(p.entry, ago=1):
        order_target(p.size, trail=min(p.stop_atrs * atr(14) / close, 0.5))
    elif close < lowest(p.exit, ago=1):
        order_target(0)

# Each month, hold equal parts of the symbols that have risen most, and only those that have risen.
#   picket backtest momentum_rotation.star --bars prices/

PARAMS = {"period": 126, "top": 1, "invested": 0.95}

def on_bar(ctx):
    p = ctx.params
    if ctx.state.get("month") == ctx.now.month:
        return
    ctx.state["month"] = ctx.now.month

    momentum = {s: roc(p.period, symbol=s) for s in ctx.symbols}
    best = sorted(momentum, key=momentum.get, reverse=True)[:p.top]
    rebalance({s: p.invested / p.top for s in best if momentum[s] > 0})

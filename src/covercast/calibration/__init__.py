"""From a backtest to bounds: spread models, strata, pools of scores and online state."""

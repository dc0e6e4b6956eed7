"""What each ingredient of the default calibration is worth: the arena's losses without it.

python benchmarks/ablation.py --panels DIR
"""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import arena
import numpy as np
import pandas as pd

from covercast import tuning
from covercast.calibration.spreads.history import HistorySpread
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.combination import features
from covercast.combination.effects import Effects
from covercast.combination.features import Featurizer
from covercast.combination.network import Network
from covercast.core.pools import ScorePools

HELD_ASIDE = ["pasta", "aus_retail", "m5_store_dept"]


def altering(owner, name, change):
    """A context in which a function's result passes through `change`."""
    original = getattr(owner, name)
    return patch.object(owner, name, lambda *args: change(original(*args)))


def unit_spread(answers):
    answers[:, 1:] = 1
    return answers


def one_spread(answers):
    answers[:, 1:] = answers[:, 1:].mean(axis=1, keepdims=True)
    return answers


def no_season(featurizer):
    return replace(featurizer, cycle=1, profile=np.ones(1, np.float32))


WRAPPED = {
    "wrapped": nullcontext,
    'scale="history"': lambda: patch.object(LearnedSpread, "cross_fit", HistorySpread.cross_fit),
    "no network": lambda: patch.object(tuning, "FEWEST_CELLS", np.inf),
    "one spread for both tails": lambda: altering(Network, "predict", one_spread),
    "the backtest's bias kept": lambda: patch.object(ScorePools, "centred", lambda pools: pools),
    "no strata": lambda: patch.object(tuning, "MOST_STRATA", 1),
}
COMBINED = {
    "combined": nullcontext,
    "no learner in the centre": lambda: patch.object(tuning, "LEARNER_LOGIT", -100),
    "no learned spread": lambda: altering(Network, "predict", unit_spread),
    "no seasons": lambda: altering(Featurizer, "fit", no_season),
    "no season shared by the panel": lambda: altering(features, "shared_profile", np.ones_like),
    "no effects of features": lambda: altering(Effects, "apply", lambda both: (np.ones_like(both[0]), both[1])),
}


def recalibrating(models, combine):
    """A contender that fits each split's learner once, and calibrates it afresh at every call."""

    def contender(panel, train, future):
        if len(train) not in models:
            models[len(train)] = arena.fit(panel, train)
        model = models[len(train)]
        (old,) = model.state_.calibrations
        model.state_ = replace(model.state_, calibrations=(old.refitted(combine=combine),))
        return model.predict_interval(level=arena.LEVELS, X_df=future)

    return contender


def main():
    args = arena.panel_options(__doc__).parse_args()
    warnings.simplefilter("ignore")

    rows = []
    for panel in arena.load(args.panels, args.only):
        models = {}
        for variant, context in (WRAPPED | COMBINED).items():
            contender = recalibrating(models, combine=variant in COMBINED)
            with context():
                rows.append({"variant": variant, **arena.measure(panel, contender)})
    peers = pd.read_csv(args.panels / "peers.csv")
    summaries = {}
    for variant, results in pd.DataFrame(rows).set_index("panel").groupby("variant", sort=False):
        table = arena.against_peers(results.drop(columns="variant"), peers.loc[peers["panel"].isin(results.index)])
        for part, panels in table.groupby(np.where(table.index.isin(HELD_ASIDE), "held aside", "chosen on")):
            summaries[part, variant] = arena.summary(panels)
    columns = ["pinball_vs_best", "worst_pinball_vs_best", "newsvendor_vs_best", "lowest_cover95"]
    print(pd.DataFrame(summaries).T[columns].sort_index(level=0, sort_remaining=False).round(3).to_string())


if __name__ == "__main__":
    main()

"""`"auto"` against Chronos-2, what each of its parts is worth, and GIFT-Eval's hospital task.

    python benchmarks/auto.py stored --panels DIR                # against the results in DIR/chronos-2.csv
    python benchmarks/auto.py stored --panels DIR --with-chronos # with Chronos-2 as a member (slow)
    python benchmarks/auto.py live --panels DIR --origins 1      # against Chronos-2 in the same run, with CPU times
    python benchmarks/auto.py ablation --panels DIR
    python benchmarks/auto.py hospital --panels DIR

Ratios are to whichever of Chronos-2's two settings, with cross-learning and without, was better on each panel.
"""

import warnings
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import arena
import numpy as np
import pandas as pd
import pretrained

from covercast import ConformalForecaster, tuning
from covercast.learners import Chronos

CHRONOS = "amazon/chronos-2"
LOSSES = ["scaled_pinball", "newsvendor"]
WITHOUT = {
    "Seasons and events": {"EVENT_SPELLS": ((0, 0, 0),), "MOST_HARMONICS": dict.fromkeys(tuning.MOST_HARMONICS, 0)},
    "Responses to features": {"FEATURE_REACH": (0, 0)},
    "Groups": {"MOST_GROUPINGS": 0},
    "Trees": {"TREE_ROWS": 0},
}


def auto(panel, train, future, learner="auto"):
    model = ConformalForecaster(learner, panel.horizon, combine=True).fit(train, panel.static)
    return model.predict_interval(arena.LEVELS, X_df=future).rename(
        columns=lambda c: c.replace("combined", arena.MODEL)
    )


def scores(panels, contender):
    return pd.DataFrame([arena.measure(panel, contender) for panel in panels]).set_index("panel")


def against(ours, chronos):
    ratios = ours[LOSSES] / chronos.groupby("panel")[LOSSES].min().loc[ours.index]
    ratios.loc["Geometric mean"] = ratios.apply(arena.geometric_mean)
    return ratios.join(ours[["cover80", "cover95", "cpu_s"]])


def live(panels):
    import torch

    torch.set_num_threads(1)
    pretrained.pipeline(CHRONOS)
    settings = [
        partial(pretrained.own_quantiles, CHRONOS, cross_learning=each, batch_size=100) for each in (False, True)
    ]
    ours, chronos = scores(panels, auto), pd.concat(scores(panels, each) for each in settings)
    table = against(ours, chronos).join(chronos.groupby("panel")["cpu_s"].min().rename("chronos_cpu_s"))
    table.loc["Sum", ["cpu_s", "chronos_cpu_s"]] = table[["cpu_s", "chronos_cpu_s"]].sum()
    return table.assign(times_as_fast=table["chronos_cpu_s"] / table["cpu_s"])


def ablation(panels):
    """The pinball loss without each part, over that with all."""
    whole, table = scores(panels, auto)["scaled_pinball"], {}
    for name, constants in WITHOUT.items():
        with patch.multiple(tuning, **constants):
            table[name] = scores(panels, auto)["scaled_pinball"] / whole
    table = pd.DataFrame(table)
    table.loc["Geometric mean"] = table.apply(arena.geometric_mean)
    return table


def hospital(panels):
    """Twice the pinball loss of the nine deciles over the sum of actuals, in the last twelve months."""
    (panel,) = (each for each in panels if each.name == "hospital")
    (*_, (train, test)), q = panel.splits(), np.arange(1, 10) / 10
    deciles = ConformalForecaster("auto", panel.horizon).fit(train).predict_distribution().ppf(q).iloc[:, -len(q) :]
    errors = test[["y"]].to_numpy() - deciles.to_numpy(float)
    return pd.Series({"loss": 2 * np.maximum(q * errors, (q - 1) * errors).mean(axis=1).sum() / test["y"].sum()})


def main():
    parser = arena.panel_options(__doc__)
    parser.add_argument("job", choices=["stored", "live", "ablation", "hospital"])
    parser.add_argument("--origins", type=int, help="score only so many of each panel's last test origins")
    parser.add_argument("--with-chronos", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.job == "stored" and args.origins:
        parser.error("the stored results are for all origins")
    panels = [replace(each, origins=args.origins or each.origins) for each in arena.load(args.panels, args.only)]
    if args.job == "stored":
        contender = partial(auto, learner=["auto", Chronos(CHRONOS)]) if args.with_chronos else auto
        table = against(scores(panels, contender), pd.read_csv(args.panels / "chronos-2.csv"))
    else:
        table = {"live": live, "ablation": ablation, "hospital": hospital}[args.job](panels)
    print(table.round(4 if args.job == "hospital" else 3).to_string())


if __name__ == "__main__":
    main()

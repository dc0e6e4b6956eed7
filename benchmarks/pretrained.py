"""A pretrained Chronos, wrapped and on its own quantiles, on a sample of each of the arena's panels.

    python benchmarks/pretrained.py --panels DIR amazon/chronos-bolt-small
    python benchmarks/pretrained.py --panels DIR amazon/chronos-2 --series 1000 --origins 1 --only m5_items

`enough` is the share of items whose 90% order for the whole horizon met their demand, `order_loss` is what
those orders lost for each unit of demand, and `cost` is the CPU time of a fit and a forecast over that of the
model's one forecast.
"""

import warnings
from dataclasses import replace
from functools import cache

import arena
import numpy as np
import pandas as pd

from covercast import ConformalForecaster, newsvendor
from covercast.learners import Chronos

BOUNDS = {
    f"{arena.MODEL}-{side}-{level}": round(0.5 + sign * level / 200, 3)
    for level in arena.LEVELS
    for side, sign in (("lo", -1), ("hi", 1))
}


def sampled(panel, n_series, n_origins):
    ids = np.random.default_rng(0).permutation(panel.df["unique_id"].unique())[:n_series]
    # A panel of few series keeps all its test origins.
    origins = min(panel.origins, n_origins * max(1, round(n_series / len(ids))))
    return replace(panel, df=panel.df[panel.df["unique_id"].isin(ids)].reset_index(drop=True), origins=origins)


@cache
def pipeline(name):
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained(name)


def own_quantiles(name, panel, train, future, **options):
    features = panel.dynamic if "bolt" not in name else []
    answer = pipeline(name).predict_df(
        train[[*arena.KEYS, "y", *features]],
        **({"future_df": future[[*arena.KEYS, *features]]} if features else {}),
        id_column="unique_id",
        timestamp_column="ds",
        target="y",
        prediction_length=panel.horizon,
        quantile_levels=sorted(BOUNDS.values()),
        **options,
    )
    return answer[arena.KEYS].assign(**{column: answer[str(q)] for column, q in BOUNDS.items()})


def measure(name, panel):
    totals = []

    def wrapped(panel, train, future):
        model = ConformalForecaster(Chronos(name, name=arena.MODEL), panel.horizon).fit(train, panel.static)
        totals.append(model.predict_distribution(X_df=future))
        return totals[-1].interval(arena.LEVELS)

    own, ours = arena.measure(panel, lambda *task: own_quantiles(name, *task)), arena.measure(panel, wrapped)
    totals = [forecast.total() for forecast in totals]
    orders = np.concatenate([newsvendor(each, 9, 1)["order"] for each in totals])
    demand = np.concatenate([each.realised(panel.df) for each in totals])
    return {
        "own_cover95": own["cover95"],
        "cover95": ours["cover95"],
        "pinball_vs_own": ours["scaled_pinball"] / own["scaled_pinball"],
        "newsvendor_vs_own": ours["newsvendor"] / own["newsvendor"],
        "enough": 100 * np.mean(orders >= demand),
        "order_loss": 10 * np.maximum(0.9 * (demand - orders), 0.1 * (orders - demand)).sum() / demand.sum(),
        "cost": ours["cpu_s"] / own["cpu_s"],
    }


def main():
    parser = arena.panel_options(__doc__)
    parser.add_argument("model")
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--origins", type=int, default=3, help="the latest test origins of each panel")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    # Neither side pays for loading the weights.
    pipeline(args.model)
    warm = pd.DataFrame({"unique_id": 0, "ds": range(9), "y": 1.0})
    ConformalForecaster(Chronos(args.model), 1).fit(warm)
    panels = (sampled(panel, args.series, args.origins) for panel in arena.load(args.panels, args.only))
    table = pd.DataFrame({panel.name: measure(args.model, panel) for panel in panels}).T
    table.loc["geometric mean"] = table.apply(arena.geometric_mean)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

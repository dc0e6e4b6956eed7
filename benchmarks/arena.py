"""Score prediction intervals from covercast and its peers on real panels.

Every contender wraps the same MLForecast learner, so only the calibration
differs. Each is refitted at several test origins and scored on the steps after.

    python benchmarks/arena.py covercast --panels DIR               # the defaults against peers.csv
    python benchmarks/arena.py covercast --panels DIR --combine     # the same with combine=True
    python benchmarks/arena.py covercast --panels DIR --method aci --only pasta yaz
    python benchmarks/arena.py mlforecast-10 --panels DIR --record  # store a peer in peers.csv

DIR holds catalog.json, which gives the fields of each `Panel`, and one Parquet file a panel.
"""

import argparse
import json
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import covercast as cc

LEVELS = [20, 50, 80, 90, 95, 98]
KEYS = ["unique_id", "ds"]
MODEL = "lgbm"
METHODS = {
    "default": cc.MSCP(),
    "history": cc.MSCP(scale="history"),
    "textbook": cc.MSCP(pool="series", scale=None),
    "nexcp": cc.NexCP(),
    "aci": cc.ACI(level=LEVELS),
    "pid": cc.PID(level=LEVELS),
    "enbpi": cc.EnbPI(),
    "tscqr": cc.TSCQR(),
}


@dataclass(frozen=True)
class Panel:
    """A rectangular panel, sorted by id and time, and its forecasting task."""

    name: str
    df: pd.DataFrame
    freq: str
    season: int
    horizon: int
    origins: int
    transform: str
    static: list[str]
    dynamic: list[str]

    def learner(self, quantiles=False):
        from lightgbm import LGBMRegressor
        from mlforecast import MLForecast
        from mlforecast.lag_transforms import RollingMean
        from mlforecast.target_transforms import Differences, LocalStandardScaler

        m = self.season
        transforms = {
            "none": None,
            "scale": [LocalStandardScaler()],
            "difference": [Differences([m]), LocalStandardScaler()],
        }
        windows = {7: (7, 28), 12: (3, 12), 24: (24, 168), 4: (4, 13)}[m]
        dates = {"D": ["dayofweek"], "h": ["hour"], "MS": ["month"]}
        lgbm = LGBMRegressor(random_state=0, verbosity=-1, n_jobs=1)
        return MLForecast(
            models=cc.quantile_models(lgbm, LEVELS, name=MODEL) if quantiles else {MODEL: lgbm},
            freq=self.freq,
            lags=sorted({1, 2, 3, m}),
            lag_transforms={1: [RollingMean(w, min_samples=1) for w in windows]},
            date_features=dates.get(self.freq, ["week"]),
            target_transforms=transforms[self.transform],
        )

    def splits(self):
        times = np.sort(self.df["ds"].unique())
        for back in range(self.origins, 0, -1):
            start = len(times) - back * self.horizon
            test = self.df["ds"].isin(times[start : start + self.horizon])
            train = self.df["ds"] < times[start]
            yield self.df[train].reset_index(drop=True), self.df[test].reset_index(drop=True)

    def future(self, test):
        return test[KEYS + self.dynamic] if self.dynamic else None

    def windows(self, train, wanted):
        """The most disjoint windows, up to `wanted`, that leave half the history to train on."""
        return int(np.clip(train["ds"].nunique() // 2 // self.horizon, 2, wanted))


def load(folder, only=None):
    for name, spec in json.loads((folder / "catalog.json").read_text()).items():
        if not only or name in only:
            fields = {k: spec[k] for k in Panel.__dataclass_fields__ if k in spec}
            yield Panel(name, pd.read_parquet(folder / f"{name}.parquet"), **fields)


def fit(panel, train, method=None, combine=False):
    learner = panel.learner(quantiles=isinstance(method, cc.TSCQR))
    model = cc.ConformalForecaster(learner, panel.horizon, method=method, combine=combine)
    return model.fit(train, static_features=panel.static)


def covercast(panel, train, future, method=None, combine=False):
    return fit(panel, train, method, combine).predict_interval(level=LEVELS, X_df=future)


def mlforecast(panel, train, future, wanted, scale=None):
    from mlforecast.utils import PredictionIntervals

    config = PredictionIntervals(panel.windows(train, wanted), panel.horizon, scale_estimator=scale)
    model = panel.learner().fit(train, static_features=panel.static, prediction_intervals=config)
    pooled = {"new_df": train, "transfer_conformal": "scale_aligned"} if scale else {}
    return model.predict(panel.horizon, level=LEVELS, X_df=future, **pooled)


def tinyconformal(panel, train, future, wanted):
    from tinyconformal.series import MultiStepConformalTimeSeriesRegressor

    # It reads an empty list of static features as "all columns are static".
    train = train.assign(constant=0)
    # Windows overlap where that is what it takes to leave half the history to train on.
    room = train["ds"].nunique() // 2 - panel.horizon
    step = int(np.clip(room // (wanted - 1), 1, panel.horizon))
    model = MultiStepConformalTimeSeriesRegressor(panel.learner())
    model.fit(train, panel.horizon, wanted, step, [*panel.static, "constant"], n_jobs=1)
    frames = [model.predict_interval(X_df=future, alpha=1 - lv / 100) for lv in LEVELS]
    return pd.concat([f.set_index(KEYS).drop(columns=MODEL) for f in frames], axis=1).reset_index()


CONTENDERS = {
    "covercast": covercast,
    "mlforecast-default": partial(mlforecast, wanted=2),
    "mlforecast-10": partial(mlforecast, wanted=10),
    "mlforecast-pooled": partial(mlforecast, wanted=5, scale="std"),
    "tinyconformal-5": partial(tinyconformal, wanted=5),
    "tinyconformal-15": partial(tinyconformal, wanted=15),
}


def score_rows(panel, train, test, forecast):
    """Per-row coverage and pinball loss. Bounds are floored at 0, as a planner would."""
    rows = test[[*KEYS, "y"]].merge(forecast, on=KEYS, how="left", validate="1:1")
    y = rows["y"].to_numpy()
    out = pd.DataFrame({"y": y, "pinball": 0.0})
    for lv in LEVELS:
        lo, hi = (rows[f"{MODEL}-{side}-{lv}"].to_numpy(float).clip(0) for side in ("lo", "hi"))
        out[f"in{lv}"] = (lo <= y) & (y <= hi)
        for bound, p in ((lo, 0.5 - lv / 200), (hi, 0.5 + lv / 200)):
            loss = np.maximum(p * (y - bound), (p - 1) * (y - bound))
            out["pinball"] += loss / (2 * len(LEVELS))
        if lv == 80 and MODEL in rows:
            slack = 0.5 * (y % 1 == 0).all()  # counts have whole bounds
            out["point_inside"] = rows[MODEL].clip(0).between(lo - slack, hi + slack)
        if lv == 90:
            out["newsvendor"] = loss  # the order at a critical ratio of 0.95
    if not np.isfinite(out["pinball"]).all():
        raise ValueError(f"{panel.name}: missing or infinite bounds")
    by_id = train.groupby("unique_id")["y"]
    naive_error = by_id.diff(panel.season).abs().groupby(train["unique_id"]).mean()
    out["scaled"] = out["pinball"] / rows["unique_id"].map(naive_error.where(naive_error > 0))
    tier = np.ceil(by_id.mean().rank(method="first", pct=True) * 4)
    out["tier"] = rows["unique_id"].map(tier)
    return out


def measure(panel, contender):
    parts, seconds = [], 0.0
    for train, test in panel.splits():
        start = time.process_time()
        forecast = contender(panel, train, panel.future(test))
        seconds += time.process_time() - start
        parts.append(score_rows(panel, train, test, forecast))
    rows = pd.concat(parts)
    return {
        "panel": panel.name,
        "cover80": 100 * rows["in80"].mean(),
        "cover95": 100 * rows["in95"].mean(),
        "worst_tier95": 100 * rows.groupby("tier")["in95"].mean().min(),
        "point_inside80": 100 * rows["point_inside"].mean() if "point_inside" in rows else np.nan,
        "scaled_pinball": rows["scaled"].mean(),
        "newsvendor": rows["newsvendor"].sum() / rows["y"].sum(),
        "cpu_s": seconds / panel.origins,
    }


def against_peers(results, peers):
    """Add each loss as a ratio to the best peer on that panel, picked in hindsight."""
    best = peers.groupby("panel")[["scaled_pinball", "newsvendor"]].min()
    return results.join((results[best.columns] / best).add_suffix("_vs_best"))


def summary(table):
    return {
        "shortfall80": (80 - table["cover80"]).clip(lower=0).mean(),
        "shortfall95": (95 - table["cover95"]).clip(lower=0).mean(),
        "cover95": table["cover95"].mean(),
        "lowest_point_inside80": table["point_inside80"].min(),
        "lowest_cover95": table["cover95"].min(),
        "worst_tier95": table["worst_tier95"].mean(),
        "pinball_vs_best": geometric_mean(table["scaled_pinball_vs_best"]),
        "worst_pinball_vs_best": table["scaled_pinball_vs_best"].max(),
        "newsvendor_vs_best": geometric_mean(table["newsvendor_vs_best"]),
        "cpu_s": geometric_mean(table["cpu_s"]),
    }


def panel_options(description):
    """A command line with the options that every benchmark on these panels takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--panels", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", nargs="+", metavar="PANEL")
    return parser


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def main():
    parser = panel_options(__doc__)
    parser.add_argument("contender", choices=CONTENDERS)
    parser.add_argument("--method", choices=METHODS, default="default", help="covercast's engine")
    parser.add_argument("--combine", action="store_true", help="let covercast mix baselines into the forecast")
    parser.add_argument("--record", action="store_true", help="store the rows in peers.csv")
    args = parser.parse_args()
    if args.record and args.contender == "covercast":
        parser.error("--record is for peers")
    warnings.simplefilter("ignore")

    contender = CONTENDERS[args.contender]
    if contender is covercast:
        contender = partial(covercast, method=METHODS[args.method], combine=args.combine)
    rows = [measure(p, contender) for p in load(args.panels, args.only)]
    results = pd.DataFrame(rows).set_index("panel")
    store = args.panels / "peers.csv"
    if args.record:
        old = [pd.read_csv(store)] if store.exists() else []
        both = pd.concat([*old, results.reset_index().assign(contender=args.contender)])
        both.drop_duplicates(["panel", "contender"], keep="last").round(5).to_csv(store, index=False)
    table = against_peers(results, pd.read_csv(store))
    print(table.round(3).to_string())
    print(json.dumps({k: round(float(v), 3) for k, v in summary(table).items()}))


if __name__ == "__main__":
    main()

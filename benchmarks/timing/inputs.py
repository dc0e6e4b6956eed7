"""The panels that are timed: simulated ones, and M5."""

from dataclasses import dataclass

import arena
import numpy as np
import pandas as pd

DAYS, HORIZON = 150, 14
LEVELS = [80, 95]
FEW_TREES = 20
REPEAT_ORDER = {"lead_time": 3, "review_period": 7, "fill_rate": 95}


@dataclass(frozen=True)
class LightPanel(arena.Panel):
    """An arena task whose learner has few trees, so that it hides less of the time around it."""

    def learner(self, quantiles=False):
        import covercast

        learner = super().learner()
        regressor = learner.models[arena.MODEL].set_params(n_estimators=FEW_TREES)
        if quantiles:
            learner.models = covercast.quantile_models(regressor, LEVELS, name=arena.MODEL)
        return learner


def shrunk(n_series, options):
    return max(1, n_series // options.shrink)


def simulated(n_series, length=DAYS, kind=arena.Panel):
    """Daily demand with promotions and departments, as an arena task."""
    random = np.random.default_rng(0)
    promotion = random.random((n_series, length)) < 0.1
    level = random.lognormal(1, 1.2, (n_series, 1)) * np.exp(random.normal(0, 0.02, promotion.shape).cumsum(axis=1))
    rate = level * (1 + 0.3 * np.sin(np.arange(length) * 2 * np.pi / 7)) * (1 + promotion)
    df = pd.DataFrame(
        {
            "unique_id": np.repeat(np.array([f"item {i:06}" for i in range(n_series)], object), length),
            "ds": np.tile(pd.date_range("2010-01-01", periods=length), n_series),
            "y": random.negative_binomial(5, 5 / (5 + rate)).ravel(),
            "department": np.repeat(np.arange(n_series) % 10, length),
            "promotion": promotion.ravel().astype(int),
        }
    )
    return kind("simulated", df, "D", 7, HORIZON, 1, "none", ["department"], ["promotion"])


def with_a_night(panel):
    """The history, the next date, and a horizon of dates after that."""
    times = np.sort(panel.df["ds"].unique())
    night = times[-panel.horizon - 1]
    return (
        panel.df[compare(night)].reset_index(drop=True)
        for compare in (panel.df["ds"].lt, panel.df["ds"].eq, panel.df["ds"].gt)
    )


def with_nights(df, count):
    """The history before the last `count` dates, and the rows of each of those."""
    dates = np.sort(df["ds"].unique())[-count:]
    return df[df["ds"] < dates[0]], [df[df["ds"] == date] for date in dates]


def stockouts_in(df):
    """The id and date of one row in fifty."""
    return df.loc[np.random.default_rng(0).random(len(df)) < 0.02, arena.KEYS]


def stock_for(df):
    """Five days of each item's mean sales."""
    return np.ceil(5 * df.groupby("unique_id", observed=True)["y"].mean()).rename("on_hand").reset_index()


def m5(options):
    df = pd.read_parquet(options.data / "m5_all.parquet")
    return only(df, df["unique_id"].cat.codes % options.shrink == 0)


def only(df, rows):
    """Some rows, whose ids are then the only categories."""
    return df[rows].assign(unique_id=lambda kept: kept["unique_id"].cat.remove_unused_categories())

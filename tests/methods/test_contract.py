"""What every engine promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.target_transforms import LocalStandardScaler
from pandas.testing import assert_frame_equal
from panels import KEYS, coverage_slack, fitted, n_outcomes, numbers, sales, sales_law, split, trees, true_coverage
from sklearn.base import clone
from sklearn.linear_model import Ridge

from covercast import ACI, MSCP, PID, TSCQR, ConformalForecaster, EnbPI, NexCP, newsvendor, quantile_models, replenish

ENGINES = [
    MSCP(),
    MSCP("series", None),
    MSCP(["store"], "history"),
    MSCP(scale=Ridge()),
    TSCQR(),
    TSCQR(symmetric=True, scale=None),
    NexCP(),
    NexCP(TSCQR(), 0.97, weighted_refit=True),
    ACI(),
    ACI(MSCP(scale="history"), gamma=0.005, state="series"),
    ACI(NexCP(TSCQR())),
    PID(),
    PID(TSCQR(symmetric=True)),
    EnbPI(4),
]
DF = sales(12, 150, features=True, counts=False)
PAST, TEST = split(DF, 3)
TRAIN, WEEK = split(PAST, 7)
pytestmark = pytest.mark.filterwarnings("ignore::covercast.errors.TooFewScoresWarning")


def like_days(df, h, X_df):
    """A function: each series' recent level, doubled by a promotion."""
    level = (df["y"] / (1 + df["promo"])).groupby(df["unique_id"]).apply(lambda y: y.tail(28).mean())
    return X_df[KEYS].assign(m=X_df["unique_id"].map(level) * (1 + X_df["promo"]))


def banded(df, h, X_df):
    """The same, with quantiles that are far too narrow."""
    answer = like_days(df, h, X_df)
    return answer.assign(**{"m-q-10": 0.9 * answer["m"], "m-q-90": 1.2 * answer["m"]})


CASES = [(None, method) for method in ENGINES]
CASES += [(like_days, method) for method in (MSCP(), NexCP(), ACI(), PID())]
CASES += [(banded, method) for method in (MSCP(), TSCQR(), TSCQR(scale=None), NexCP(), ACI(TSCQR()), PID())]


def fit(function, method, df=TRAIN):
    models = quantile_models(trees(5), 80, "m") if "TSCQR" in repr(method) else {"m": trees(5)}
    learner = MLForecast(models, "D", lags=[1, 7], target_transforms=[LocalStandardScaler()])
    return fitted(df, function or learner, 3, ["store"], method=method)


@pytest.fixture(
    scope="module",
    params=CASES,
    ids=lambda case: f"{getattr(case[0], '__name__', 'trees')} {' '.join(repr(case[1]).split())}",
)
def original(request):
    return fit(*request.param)


@pytest.fixture
def model(original):
    return pickle.loads(pickle.dumps(original))


def test_row_order_cloning_and_inputs(original):
    shuffled = TRAIN.sample(frac=1, random_state=0)
    before, options = shuffled.copy(), repr(original.method)
    again = clone(original).fit(shuffled, ["store"])
    assert_frame_equal(again.predict_interval(X_df=WEEK), original.predict_interval(X_df=WEEK))
    assert_frame_equal(shuffled, before)
    assert repr(again.method) == options


def test_intervals_nest(model):
    result = model.update(WEEK).predict_interval([20, 50, 80, 90, 95, 98], X_df=TEST)
    bounds = numbers(result)[:, 1:]
    assert (bounds[:, 1:] >= bounds[:, :-1]).all()
    assert_frame_equal(model.predict_interval(90, X_df=TEST)[["m-lo-90", "m-hi-90"]], result[["m-lo-90", "m-hi-90"]])
    hits = TEST["y"].between(result["m-lo-80"].to_numpy(), result["m-hi-80"].to_numpy())
    assert model.evaluate(TEST, 80)["coverage"].item() == pytest.approx(hits.mean())


def test_intervals_cover(model):
    # A whole week, because coverage is promised over all weekdays and not on each.
    rows = split(model.replay(DF, 80), 7)[1].merge(DF[[*KEYS, "promo"]])
    rows["inside"] = true_coverage(rows, sales_law(rows, 12, counts=False), 80)
    inside = rows.groupby(KEYS)["inside"].mean()
    # Recency weights and trackers rest on the latest outcomes, so count no more than half of them.
    assert inside.mean() >= 0.8 - coverage_slack(0.8, n_outcomes(model) / 2, inside)


def test_predicting_changes_nothing(model):
    before = pickle.dumps(model)
    model.predict_interval(X_df=WEEK)
    model.summary()
    assert pickle.dumps(model) == before


def test_the_distribution_gives_the_same_intervals_and_reaches_orders(model):
    forecast = model.predict_distribution(X_df=WEEK)
    if not (isinstance(model.method, TSCQR) and model.method.scale is None):
        assert_frame_equal(forecast.interval([50, 80]), model.predict_interval([50, 80], X_df=WEEK))
    np.testing.assert_allclose(newsvendor(forecast, 3, 1)["order"], forecast.ppf(0.75)["m-q-75"])
    assert (newsvendor(forecast.total(), 3, 1)["order"] > 0).all()
    assert (newsvendor(forecast.total(2, by="store"), 3, 1)["order"] > 0).all()
    assert (replenish(forecast, lead_time=1, review_period=2, on_hand=0, service_level=90)["order"] > 0).all()


def test_a_saved_model_carries_on_as_the_original_does(model, tmp_path):
    first, rest = split(WEEK, 4)
    model.update(first).save(tmp_path / "state")
    loaded = ConformalForecaster.load(tmp_path / "state")
    assert_frame_equal(loaded.update(rest).predict_interval(X_df=TEST), model.update(rest).predict_interval(X_df=TEST))


def test_seven_nights_equal_one_week_and_repeats_are_harmless(original, model):
    weekly = pickle.loads(pickle.dumps(original)).update(WEEK)
    for _, night in WEEK.groupby("ds"):
        model.update(night).update(night)
    model.update(pd.concat([TRAIN, WEEK]))
    assert_frame_equal(model.predict_interval(X_df=TEST), weekly.predict_interval(X_df=TEST), rtol=1e-5)
    assert_frame_equal(model.summary(), weekly.summary())


def test_a_replay_gives_what_each_night_issued(model):
    replayed = model.replay(PAST, 80)
    assert replayed["cutoff"].nunique() == 7
    for cutoff, rows in replayed.groupby("cutoff"):
        issued = model.update(PAST[PAST["ds"] == cutoff]).predict_interval(80, X_df=DF)
        assert_frame_equal(
            rows[["unique_id", "ds"]].merge(issued), rows[list(issued)].reset_index(drop=True), rtol=1e-5
        )


def test_new_items_and_partial_nights(model):
    first, rest = split(WEEK, 6)
    new = first[first["unique_id"] == "s003"].assign(unique_id="new")
    model.update(first[first["store"] == 0]).update(pd.concat([new, first[first["store"] == 1]]))
    future = pd.concat([rest, rest[rest["unique_id"] == "s003"].assign(unique_id="new")])
    result = model.retrain().predict_interval(50, X_df=future)
    assert list(result["unique_id"].unique()[:2]) == ["new", "s000"]
    assert not np.isnan(numbers(result)).any()


def test_a_lone_series(original):
    lone = DF[DF["unique_id"] == "s005"]
    function = original.learner if callable(original.learner) else None
    result = fit(function, original.method, split(lone, 3)[0]).predict_interval(80, X_df=TEST)
    assert np.isfinite(numbers(result)).all()
    assert (result["m-lo-80"] < result["m-hi-80"]).all()

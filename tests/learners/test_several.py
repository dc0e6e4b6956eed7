"""Lists of learners, models that are trained already, and AutoMLForecast."""

import numpy as np
import optuna
import pandas as pd
import pytest
from mlforecast import MLForecast
from mlforecast.auto import AutoMLForecast, AutoModel
from mlforecast.target_transforms import Differences
from pandas.testing import assert_frame_equal
from panels import KEYS, boosted, fitted, linear, long_frame, sales, split
from saved import assert_format_2
from seeds import rng
from sklearn.linear_model import Ridge
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, HistoricAverage, Naive

from covercast import ConformalForecaster, DataWarning, InputError, compare, simulate
from covercast.learners import Trained

DF = sales(8, 140, features=True)
PAST, COMING = split(DF, 4)
EARLY = split(PAST, 50)[0]
SIGNAL = long_frame(rng(1).uniform(50, 150, (20, 130))).rename(columns={"y": "signal"})
KNOWN = SIGNAL[KEYS].assign(y=SIGNAL["signal"] + rng(2).normal(0, 2, len(SIGNAL)))


def knowing(name, noise):
    answers = SIGNAL[KEYS].assign(**{name: SIGNAL["signal"] + rng(3).normal(0, noise, len(SIGNAL))})

    def learner(df, h):
        return answers[answers["ds"].between(df["ds"].max(), df["ds"].max() + pd.Timedelta(h, "D"), "right")]

    return learner


def round_trip(model, tmp_path):
    model.save(tmp_path / "m.zip")
    assert_format_2(tmp_path / "m.zip")
    return ConformalForecaster.load(tmp_path / "m.zip")


def test_the_better_member_gets_the_weight():
    past, coming = split(KNOWN, 4)
    model = fitted(past, [knowing("poor", 30), knowing("good", 1)], combine=True)
    why = model.predict_distribution().explain()
    weights = why.filter(like="weight-")
    np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-5)
    assert weights["weight-good"].mean() > 0.9
    error, of_mean = (np.abs(why[name] - coming["y"].to_numpy()).mean() for name in ("combined", "combined-raw"))
    assert error < of_mean / 3


def test_a_list_is_the_mean_of_its_learners_and_carries_on(tmp_path):
    learners = ["auto", linear(target_transforms=[Differences([1])]), StatsForecast([Naive()], "D")]
    first, week = split(PAST, 7)
    model = fitted(first, learners, static_features=["store"], combine=True)
    alone = [fitted(first, each, static_features=["store"]).predict_interval(X_df=week) for each in learners]
    mean = (alone[0]["lgbm-raw"] + alone[1]["m"] + alone[2]["Naive"]) / 3
    np.testing.assert_allclose(model.predict_interval(X_df=week)["combined-raw"], mean, rtol=1e-5)
    nightly = round_trip(model, tmp_path)
    for _, night in week.groupby("ds"):
        nightly.update(night)
    model.update(week)
    assert_frame_equal(nightly.predict_interval(X_df=COMING), model.predict_interval(X_df=COMING), rtol=1e-5)
    assert len(model.retrain().predict_distribution(X_df=COMING).total(4, by="store")) == 2


def test_lists_that_are_refused():
    with pytest.raises(InputError, match="needs combine=True"):
        fitted(PAST, [linear(), "auto"])
    with pytest.raises(InputError, match="Two of the learners have a model named 'm'"):
        fitted(PAST, [linear(), boosted()], combine=True)
    with pytest.raises(InputError, match="must return one model"):
        fitted(split(KNOWN, 4)[0], ["auto", lambda df, h: knowing("m", 1)(df, h).assign(n=28)], combine=True)
    with pytest.raises(InputError, match="at least one"):
        ConformalForecaster([], 3, combine=True).fit(PAST)


def test_compare_and_simulate_take_a_list():
    learners, df = [linear(), StatsForecast([Naive()], "D")], sales(4, 120)
    assert set(compare(learners, df, 3, level=80).query("forecaster == 'yours'")["model"]) == {"combined"}
    model = ConformalForecaster(learners, 4, combine=True)
    assert simulate(model, df, lead_time=1, review_period=3, fill_rate=90, n_reviews=4) is not None


def test_a_trained_mlforecast_is_scored_after_its_training_and_stays_as_it_is(tmp_path):
    own = boosted().fit(EARLY, static_features=["store"])
    model = fitted(PAST, Trained(own))
    assert model.backtest_.to_frame()["cutoff"].min() >= EARLY["ds"].max()
    assert own.ts.last_dates.max() == EARLY["ds"].max()
    expected = own.predict(4, new_df=PAST, X_df=COMING.drop(columns=["y", "store"]))
    np.testing.assert_allclose(round_trip(model.retrain(), tmp_path).predict_interval(X_df=COMING)["m"], expected["m"])


def test_a_trained_statsforecast_keeps_its_parameters():
    past, early = PAST[[*KEYS, "y"]], EARLY[[*KEYS, "y"]]
    own = StatsForecast([AutoETS(7, "ANA")], "D").fit(early)
    expected = [
        each.forward(y.to_numpy(float), 4)["mean"]
        for each, (_, y) in zip(own.fitted_[:, 0], past.groupby("unique_id")["y"], strict=True)
    ]
    np.testing.assert_allclose(fitted(past, Trained(own)).predict_interval()["AutoETS"], np.ravel(expected), rtol=1e-3)
    with pytest.raises(InputError, match="needs the history that it was trained on"):
        fitted(split(past, 80)[1], Trained(own))


def test_a_trained_function_needs_its_date_and_dates_after_it():
    past, function = split(KNOWN, 4)[0], knowing("m", 1)
    assert fitted(past, Trained(function, "2023-04-20")).backtest_.to_frame()["ds"].min() == pd.Timestamp("2023-04-21")
    with pytest.raises(InputError, match="needs until="):
        fitted(past, Trained(function))
    with pytest.raises(InputError, match="already seen all but the last 2 periods"):
        fitted(past, Trained(function, "2023-05-04"))
    with pytest.raises(InputError, match="has been fitted"):
        fitted(past, Trained(linear()))


def test_an_automlforecast_is_tuned_once_before_the_dates_that_are_scored(tmp_path):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seen = []

    def loss(df, train_df):
        seen.append(df["ds"].max())
        return (df["y"] - df["model"]).abs().mean()

    auto = AutoMLForecast(
        {name: AutoModel(Ridge(), lambda trial: {"alpha": trial.suggest_float("alpha", 0.1, 9)}) for name in "ab"},
        "D",
        init_config=lambda trial: {"lags": [trial.suggest_categorical("lag", [1, 7])]},
    )
    model = ConformalForecaster(auto, 4).fit(PAST, ["store"], num_samples=3, loss=loss)
    assert max(seen) < model.backtest_.to_frame()["ds"].min()
    assert not hasattr(auto, "models_")
    n_losses, loaded = len(seen), round_trip(model.retrain(), tmp_path)
    assert len(seen) == n_losses
    chosen = loaded.learner_[0]
    again = MLForecast(chosen.models, "D", lags=chosen.ts.lags).fit(PAST, static_features=["store"])
    expected = again.predict(4, X_df=COMING.drop(columns=["y", "store"]))
    np.testing.assert_allclose(loaded.predict_interval(X_df=COMING)["a"], expected["a"], rtol=1e-4)


class FailsOnLargeSellers(Naive):
    def forward(self, y, *args, **keywords):
        if y.mean() > 30:
            raise ValueError
        return super().forward(y, *args, **keywords)


def test_a_fallbacks_rows_are_labelled():
    model = fitted(sales(4), StatsForecast([FailsOnLargeSellers()], "D", fallback_model=HistoricAverage()))
    with pytest.warns(DataWarning, match="Naive failed on 1 series.*s003"):
        forecast = model.predict_distribution()
    assert forecast.total().explain()["fallback"].tolist() == [False, False, False, True]


def test_an_mlforecast_that_has_lost_its_training_dates_is_asked_for_them():
    own = boosted().fit(EARLY, static_features=["store"])
    own.predict(4, new_df=PAST, X_df=COMING.drop(columns=["y", "store"]))
    with pytest.raises(InputError, match="needs until="):
        fitted(PAST, Trained(own))
    assert fitted(PAST, Trained(own, EARLY["ds"].max())).backtest_.to_frame()["ds"].min() > EARLY["ds"].max()

"""What all four estimators promise to scikit-learn and to frames."""

import pickle

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from seeds import seed, slack
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from covercast.errors import InputError
from covercast.tabular import (
    ConformalClassifier,
    ConformalPredictiveSystem,
    ConformalQuantileRegressor,
    ConformalRegressor,
    coverage_scorer,
    interval_scorer,
    width_scorer,
)


def with_encoder(model):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough"), model)


def answer(model, X, level=90):
    return model.predict_set(X, level) if is_classifier(model) else model.predict_interval(X, level)


@pytest.fixture(
    params=[
        ConformalRegressor(with_encoder(Ridge())),
        ConformalQuantileRegressor(with_encoder(QuantileRegressor(alpha=0)), calibration_size=0.5),
        ConformalPredictiveSystem(with_encoder(Ridge()), cv=2),
        ConformalClassifier(with_encoder(LogisticRegression()), method="aps"),
    ],
    ids=lambda model: type(model).__name__,
)
def case(request, shops):
    X, y = (part.iloc[:600] for part in shops)
    return clone(request.param), X, (y > 0 if is_classifier(request.param) else y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        ConformalRegressor(),
        ConformalRegressor(cv="full"),
        ConformalQuantileRegressor(QuantileRegressor(alpha=0)),
        ConformalPredictiveSystem(),
        ConformalClassifier(),
    ],
    ids=repr,
)
def test_check_estimator(model):
    assert not [result for result in check_estimator(model, on_fail=None) if result["status"] == "failed"]


def test_frames_of_either_kind_in_any_column_order_and_after_pickling(case):
    model, X, y = case
    expected = answer(model.set_params(group_by="shop").fit(X, y), X)
    np.testing.assert_array_equal(answer(pickle.loads(pickle.dumps(model)), X[["shop", "size"]]), expected)
    polars = pl.from_pandas(X)
    np.testing.assert_allclose(answer(clone(model).fit(polars, pl.from_pandas(y)), polars), expected)
    with pytest.raises(InputError, match=r"lacks the columns \['size'\]"):
        answer(model, X[["shop"]])
    with pytest.raises(InputError, match="Did you mean 90"):
        answer(model, X, 0.9)
    assert not hasattr(model.estimator[-1], "coef_")


def test_answers_do_not_depend_on_the_block_size(case, monkeypatch):
    model, X, y = case
    expected = answer(model.set_params(cv=2).fit(X, y), X)
    monkeypatch.setattr("covercast.tabular.base._MODEL_CELLS", 1000)
    monkeypatch.setattr("covercast.tabular.rows.chunks.__defaults__", (300,))
    np.testing.assert_allclose(answer(model, X), expected)


def test_scorers_in_cross_validation(case, shops):
    model, (X, y) = case[0].set_params(calibration_size=0.7, random_state=seed()), shops
    scoring = {"coverage": coverage_scorer(80), "width": width_scorer(80)}
    results = cross_validate(model, X, y > 0 if is_classifier(model) else y, cv=2, scoring=scoring, error_score="raise")
    # Between them the two folds calibrate on 70% of the rows, and test on all.
    assert results["test_coverage"].mean() == pytest.approx(0.8, abs=slack(0.8, 0.7 * len(y), len(y)))
    assert (results["test_width"] < 0).all()


def test_nothing_works_before_fitting(case):
    model, X, y = case
    with pytest.raises(NotFittedError):
        answer(model, X)
    with pytest.raises(NotFittedError, match="Fit it first"):
        model.calibrate(X, y)


def test_calibrating_again_keeps_the_trained_model(case, shops):
    model, X, y = case
    before = model.fit(X[:300], y[:300]).predict(X)
    assert model.calibrate(X[300:], y[300:]).n_scores_ == 300
    np.testing.assert_array_equal(model.predict(X), before)


def test_grid_search_over_a_pipeline_that_ends_in_a_conformal_step(regression):
    pipeline = make_pipeline(StandardScaler(), ConformalRegressor(Ridge()))
    grid = {"conformalregressor__estimator__alpha": [1e5, 1.0]}
    search = GridSearchCV(pipeline, grid, scoring=interval_scorer(90), cv=2).fit(*regression)
    assert search.best_params_ == {"conformalregressor__estimator__alpha": 1.0}


def test_a_frozen_model_is_only_calibrated_and_gives_the_score(regression):
    X, y = regression
    fitted = LinearRegression().fit(X[:100], y[:100])
    model = clone(ConformalRegressor(FrozenEstimator(fitted))).fit(X[100:300], y[100:300])
    assert model.n_scores_ == 200
    assert model.score(X, y) == pytest.approx(fitted.score(X, y))


def test_a_pair_or_pipeline_of_frozen_models_is_calibrated_on_all_rows(regression):
    X, y = (values[:300] for values in regression)
    pair = [QuantileRegressor(quantile=q, alpha=0).fit(X[:100], y[:100]) for q in (0.05, 0.95)]
    model = clone(ConformalQuantileRegressor(tuple(map(FrozenEstimator, pair)))).fit(X[100:], y[100:])
    expected = ConformalQuantileRegressor(pair).calibrate(X[100:], y[100:])
    assert model.n_scores_ == 200
    np.testing.assert_array_equal(model.predict_interval(X), expected.predict_interval(X))
    steps = make_pipeline(StandardScaler(), Ridge()).fit(X[:100], y[:100])
    assert ConformalRegressor(make_pipeline(*map(FrozenEstimator, steps))).fit(X[100:], y[100:]).n_scores_ == 200
    # What still has to be trained needs rows of its own.
    assert ConformalQuantileRegressor((FrozenEstimator(pair[0]), pair[1])).fit(X[100:], y[100:]).n_scores_ == 50


@pytest.mark.parametrize("name", ["sample_weight", "alias"])
@pytest.mark.parametrize("asker", ["estimator", "conformal"])
@pytest.mark.parametrize(
    "make",
    [
        lambda ask: ConformalRegressor(ask(Ridge()), cv=2),
        lambda ask: ConformalRegressor(ask(Ridge()), cv="full"),
        lambda ask: ConformalPredictiveSystem(ask(Ridge()), cv=2),
        lambda ask: ConformalQuantileRegressor(ask(QuantileRegressor(alpha=0))),
        lambda ask: ConformalQuantileRegressor([ask(QuantileRegressor(quantile=q, alpha=0)) for q in (0.1, 0.9)]),
        lambda ask: ConformalClassifier(ask(LogisticRegression())),
    ],
)
def test_sample_weights_arrive_under_metadata_routing(make, asker, name, regression):
    X, y = (values[:120] for values in regression)
    weight, plain = np.arange(1.0, 121) ** 2, make(clone)
    y = y > np.median(y) if is_classifier(plain) else y
    expected = answer(plain.fit(X, y, sample_weight=weight), X)

    def ask(estimator):
        return estimator.set_fit_request(sample_weight=name == "sample_weight" or name)

    with config_context(enable_metadata_routing=True):
        model = make(ask) if asker == "estimator" else ask(make(clone))
        pipeline = clone(make_pipeline("passthrough", model)).fit(X, y, **{name: weight})
        np.testing.assert_allclose(answer(pipeline[-1], X), expected)
        np.testing.assert_allclose(answer(make(clone).fit(X, y, sample_weight=weight), X), expected)


def test_a_search_routes_weights_and_the_default_estimator_gets_them(regression):
    X, y = (values[:120] for values in regression)
    weight = np.arange(1.0, 121) ** 2
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        search = GridSearchCV(ConformalRegressor(inner), {"shuffle": [False]}, scoring=width_scorer(80), cv=2)
        fitted = search.fit(X, y, sample_weight=weight).best_estimator_.estimator_
        np.testing.assert_allclose(fitted[0].coef_, Ridge().fit(X[:90], y[:90], weight[:90]).coef_)
        fitted = make_pipeline(ConformalRegressor(shuffle=False)).fit(X, y, sample_weight=weight)[0].estimator_
        np.testing.assert_allclose(fitted.coef_, LinearRegression().fit(X[:90], y[:90], weight[:90]).coef_)


def test_preprocessing_and_sample_weights_see_only_training_rows(regression):
    X, y = (values[:100] for values in regression)
    weight = np.arange(1.0, 101)
    model = ConformalRegressor(make_pipeline(StandardScaler(), Ridge()), shuffle=False)
    fitted = model.fit(X, y, standardscaler__sample_weight=weight).estimator_
    np.testing.assert_allclose(fitted[0].mean_, np.average(X[:75], axis=0, weights=weight[:75]))


def test_the_learned_scale_reads_labels_gaps_and_text(shops):
    X, y = shops
    wild = (X["shop"] == "wild").to_numpy()
    gappy = X.astype({"shop": "category"}).assign(size=X["size"].mask(X["size"] > 2))
    options = {"cv": "split", "calibration_size": 0.5, "random_state": seed()}
    model = ConformalPredictiveSystem(LGBMRegressor(n_estimators=20, verbose=-1), **options).fit(gappy, y)
    width = np.diff(model.predict_interval(gappy))
    # The noise differs tenfold, and a scale that missed the label would give a ratio of one.
    assert width[wild].mean() > 3 * width[~wild].mean()
    text = X["shop"].tolist()
    model = ConformalPredictiveSystem(make_pipeline(CountVectorizer(), Ridge()), **options).fit(text, y)
    # The 1,500 calibration rows are covered exactly, which halves the luck of the other 1,500.
    assert model.evaluate(text, y)["coverage"] == pytest.approx(0.9, abs=slack(0.9, 1500, 1500) / 2)

import numpy as np
import pytest
from scipy import stats
from seeds import FALSE_ALARM, ks_slack, rng, seed, slack
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from covercast.errors import InputError, TooFewScoresWarning
from covercast.tabular import ConformalRegressor, coverage_distribution


def from_errors(errors, *, weights=None, groups=None, **options):
    model = ConformalRegressor("precomputed", **options)
    return model.calibrate(np.zeros(len(errors)), errors, weights=weights, groups=groups)


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def test_known_ranks():
    errors = np.arange(1, 100)
    assert from_errors(errors).predict_interval([0], 90).tolist() == [[-90, 90]]
    assert from_errors(errors, symmetric=False).predict_interval([0], 90).tolist() == [[5, 95]]
    assert from_errors(errors).predict_interval([0], [90, 50])[0].tolist() == [[-90, -50], [90, 50]]
    assert from_errors(errors[:9]).predict_interval([0], 90).tolist() == [[-9, 9]]


@pytest.mark.parametrize(("n", "symmetric", "needed"), [(8, True, 9), (18, False, 19)])
def test_too_few_scores_give_infinite_bounds(n, symmetric, needed):
    with pytest.warns(TooFewScoresWarning, match=f"takes {needed} scores"):
        bounds = from_errors(np.arange(n), symmetric=symmetric).predict_interval([0], 90)
    assert bounds.tolist() == [[-np.inf, np.inf]]


def test_simulated_coverage_follows_the_beta_law():
    X, coverages = np.zeros((60, 1)), []
    # Enough to tell the right rank from its neighbours, whose laws are 0.18 away.
    for y in rng().normal(size=(600, 60)):
        model = ConformalRegressor(DummyRegressor(), calibration_size=30, random_state=seed()).fit(X, y)
        coverages.append(np.diff(stats.norm.cdf(model.predict_interval(X[:1], 80)[0]))[0])
    assert stats.kstest(coverages, coverage_distribution(30, 80).cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": KNeighborsRegressor(1)},
        {"estimator": KNeighborsRegressor(1), "cv": 4, "scale": KNeighborsRegressor(3)},
        {"estimator": RandomForestRegressor(25, random_state=seed()), "cv": "oob"},
        {"cv": TimeSeriesSplit(3), "symmetric": False},
        {"stratify": True, "scale": "learned"},
    ],
)
def test_held_out_coverage_even_for_models_that_memorise(long_regression, options):
    X, y = long_regression
    model = ConformalRegressor(**options, calibration_size=0.5, random_state=seed()).fit(X[:4000], y[:4000])
    coverage, tolerance = model.evaluate(X[-4000:], y[-4000:], 80)["coverage"], slack(0.8, model.n_scores_, 4000)
    # Only a single split is exact. Mixing models that memorise errs on the wide side.
    assert 0.8 - tolerance < coverage < (0.9 if "cv" in options else 0.8) + tolerance


def test_rows_in_every_bag_are_not_scored(regression):
    X, y = regression
    with pytest.warns(UserWarning, match="OOB"):
        model = ConformalRegressor(RandomForestRegressor(2, random_state=0), cv="oob").fit(X[:500], y[:500] + 99)
    assert model.n_scores_ == np.count_nonzero(model.estimator_.oob_prediction_) < 400


@pytest.mark.parametrize("scale", ["learned", LinearRegression(), DecisionTreeRegressor(max_depth=2)])
@pytest.mark.parametrize("prefit", [False, True])
def test_a_scale_evens_out_coverage(long_regression, scale, prefit):
    X, y = long_regression
    if prefit:
        model = ConformalRegressor(LinearRegression().fit(X[:200], y[:200]), scale=scale, random_state=seed())
        assert model.calibrate(X[200:8000], y[200:8000]).n_scores_ == 3900
    else:
        model = ConformalRegressor(scale=scale, calibration_size=3900, random_state=seed()).fit(X[:8000], y[:8000])
    hits, noisy = covered(model.predict_interval(X[8000:], 80), y[8000:]), X[8000:, 0] > 0.5
    assert hits.mean() == pytest.approx(0.8, abs=slack(0.8, 3900, 12_000))
    # Without a scale the two halves differ by 0.3, of which a fitted one may leave a tenth. Each half has about
    # 2,000 rows to learn its scale from, and 6,000 to test.
    assert abs(hits[noisy].mean() - hits[~noisy].mean()) < 0.03 + slack(0.8, 2000, 2000, 6000, 6000)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_bounds_scale_with_the_target(regression, unit):
    X, y = regression
    plain, scaled = (ConformalRegressor(scale="learned").fit(X[:800], y[:800] * u) for u in (1, unit))
    np.testing.assert_allclose(scaled.predict_interval(X[-9:]) / unit, plain.predict_interval(X[-9:]), rtol=1e-4)


def test_tied_targets_are_not_lost_to_rounding():
    for prediction, scale in np.random.default_rng(0).uniform(0.1, 3, (50, 2)):
        rows = np.tile([prediction, scale], (20, 1))
        model = ConformalRegressor("precomputed").calibrate(rows, np.zeros(20))
        assert model.evaluate(rows, np.zeros(20))["coverage"] == 1


def test_each_group_has_its_own_scores_and_a_new_one_has_none():
    errors = np.r_[1:20, 100:2000:100]
    model = from_errors(errors, groups=["a"] * 19 + ["b"] * 19)
    with pytest.warns(TooFewScoresWarning, match="1 of 3 rows"):
        upper = model.predict_interval([0, 0, 0], 90, groups=["b", "a", "new"])[:, 1]
    assert upper.tolist() == [1800, 18, np.inf]
    with pytest.raises(InputError, match="groups="):
        model.predict_interval([0])


def test_decay_weighs_rows_by_their_age():
    errors = rng().normal(size=300) * np.repeat([10, 1], [100, 200])
    by_hand = from_errors(errors, weights=0.98 ** np.arange(300, 0, -1)).predict_interval([0])
    assert from_errors(errors, decay=0.98).predict_interval([0]).tolist() == by_hand.tolist()
    # The wild rows are a third of the scores but 2% of the weight: bounds of about 10 and 2, give or take a sixth.
    assert by_hand[0, 1] < 0.7 * from_errors(errors).predict_interval([0])[0, 1]


@pytest.mark.parametrize("cv", ["split", 3])
def test_likelihood_ratios_restore_coverage_under_covariate_shift(long_regression, cv):
    X, y = long_regression
    shifted = 8000 + np.flatnonzero(rng(3).random(12_000) < X[8000:, 0] ** 2)
    plain, weighted = (
        ConformalRegressor(cv=cv, calibration_size=0.8, likelihood_ratio=ratio, random_state=seed())
        .fit(X[:5000], y[:5000])
        .evaluate(X[shifted], y[shifted], 80)["coverage"]
        for ratio in (None, lambda X: 1e-20 * X[:, 0] ** 2)
    )
    # Weights w leave a share E[w]^2 / E[w^2] = 5/9 of the scores, and misses have the heavier ones, so say 4/9.
    tolerance = slack(0.8, 4000 * 4 / 9, len(shifted))
    assert plain < 0.8 - tolerance
    assert weighted == pytest.approx(0.8, abs=tolerance)


def test_weights_above_one_need_weights_for_new_rows():
    model = from_errors(np.arange(1, 100), weights=np.full(99, 7.0))
    with pytest.raises(InputError, match="need weights="):
        model.predict_interval([0])
    assert model.predict_interval([0, 0], weights=[7, 70])[:, 1].tolist() == [90, 99]


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("cv", ["split", "full"])
def test_p_values_agree_with_intervals(regression, cv, symmetric):
    X, y = regression
    model = ConformalRegressor(cv=cv, symmetric=symmetric, decay=0.999).fit(X[:400], y[:400])
    inside = covered(model.predict_interval(X[-500:], 80), y[-500:])
    np.testing.assert_array_equal(model.p_values(X[-500:], y[-500:]) > 0.2, inside)


@pytest.mark.parametrize("symmetric", [True, False])
def test_smoothed_p_values_are_uniform_despite_ties(symmetric):
    old, new = rng().poisson(1, (2, 20_000))
    p = from_errors(old, symmetric=symmetric).p_values(np.zeros(len(new)), new, smooth=True, seed=seed(1))
    # A two-sided p-value doubles a one-sided one, and its error with it.
    assert stats.kstest(p, "uniform").statistic < ks_slack(len(old), len(new)) * (1 if symmetric else 2)


def test_out_of_fold_predictions_made_elsewhere(regression):
    X, y = (values[:99] for values in regression)
    predictions = cross_val_predict(LinearRegression(), X, y)
    model = ConformalRegressor(LinearRegression().fit(X, y)).calibrate(X, y, predictions=predictions)
    radius = np.sort(np.abs(y - predictions))[89]
    np.testing.assert_allclose(model.predict_interval(X)[:, 1], model.predict(X) + radius)


def test_evaluate_by_hand():
    report = from_errors(np.arange(1, 100)).evaluate(np.zeros(5), [-100, -90, 0, 110, 120], 90)
    expected = {"coverage": 0.4, "below": 0.2, "above": 0.4, "width": 180, "relative_width": 0.9}
    assert report == pytest.approx(expected | {"interval_score": 180 + 20 * 60 / 5, "n": 5})


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"cv": "jackknife"}, {}, "cv must be"),
        ({"cv": 1}, {}, "from 2 folds"),
        ({"cv": RepeatedKFold()}, {}, "at most once"),
        ({"cv": "oob"}, {}, "bootstrap=True"),
        ({"cv": "full", "estimator": DummyRegressor()}, {}, "LinearRegression or Ridge"),
        ({"cv": "full", "scale": "learned"}, {}, "scale=None"),
        ({"estimator": "linear"}, {}, "precomputed"),
        ({"scale": "history"}, {}, "scale must be"),
        ({"calibration_size": 50}, {}, "no rows to train"),
        ({"calibration_size": 1.5}, {}, "a fraction"),
        ({"decay": 99}, {}, "decay must be"),
        ({"group_by": "shop"}, {}, "not a column"),
        ({}, {"groups": [1, 2]}, "one label for each"),
        ({}, {"groups": [None] + ["a"] * 49}, "missing in rows 0"),
        ({}, {"weights": -np.ones(50)}, "not negative"),
        ({}, {"weights": np.zeros(50)}, "is zero"),
    ],
)
def test_a_failed_fit_names_the_cause_and_changes_nothing(regression, options, arguments, message):
    X, y = regression
    model = ConformalRegressor().fit(X[:100], y[:100])
    defaults, before = model.get_params(), model.predict_interval(X[:3])
    with pytest.raises(InputError, match=message):
        model.set_params(**options).fit(X[:50, :2], y[:50], **arguments)
    np.testing.assert_array_equal(model.set_params(**defaults).predict_interval(X[:3]), before)

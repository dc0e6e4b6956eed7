import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seeds import seed, slack
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, matthews_corrcoef
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from covercast.errors import InputError, TooFewScoresWarning
from covercast.tabular import ConformalClassifier
from covercast.tabular.set_scores import LabelScorer


def test_scores_by_hand():
    p = np.array([[0.2, 0.5, 0.3]])
    np.testing.assert_allclose(LabelScorer("lac", 0, 0)(p), [[0.8, 0.5, 0.7]])
    np.testing.assert_allclose(LabelScorer("aps", 9, 0)(p), [[1.0, 0.5, 0.8]])
    np.testing.assert_allclose(LabelScorer("raps", 0.1, 1)(p), [[1.2, 0.5, 0.9]])
    np.testing.assert_allclose(LabelScorer("aps", 0, 0)(p, np.array([0.5])), [[0.9, 0.25, 0.65]])


@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from(["aps", "raps"]), st.booleans())
def test_sets_found_by_their_size_equal_those_found_by_scores(seed, n_classes, method, randomized):
    rng = np.random.default_rng(seed)
    p = rng.multinomial(8, np.ones(n_classes) / n_classes, 100) / 8
    scorer, draw = LabelScorer(method, 0.1, 2), rng.random(100) if randomized else None
    threshold = rng.choice([*scorer(p, draw).ravel(), -1, np.inf], (100, 1))
    np.testing.assert_array_equal(scorer.within(p, threshold, draw), scorer(p, draw) <= threshold)


@pytest.mark.parametrize("method", ["lac", "aps", "raps"])
@pytest.mark.parametrize("cv", ["split", 3])
def test_sets_cover_nest_and_agree_with_p_values(long_classification, method, cv):
    X, y = long_classification
    model = ConformalClassifier(method=method, cv=cv, calibration_size=0.8, random_state=seed()).fit(X[:5000], y[:5000])
    X, y = X[-5000:], y[-5000:]
    sets = model.predict_set(X, [70, 90])
    for p, hits in zip([0.7, 0.9], sets[np.arange(5000), y].T, strict=True):
        assert hits.mean() == pytest.approx(p, abs=slack(p, 4000, 5000))
    assert (sets[..., 0] <= sets[..., 1]).all()
    np.testing.assert_array_equal(model.p_values(X) > 0.1, sets[..., 1])


def test_randomised_sets_hit_the_level_though_probabilities_tie(long_classification):
    X, y = long_classification
    model = ConformalClassifier(
        DecisionTreeClassifier(max_depth=1), method="aps", calibration_size=0.8, random_state=seed()
    )
    model.fit(X[:10_000], y[:10_000])
    for level in (30, 50, 70):
        coverage = model.evaluate(X[10_000:], y[10_000:], level)["coverage"]
        assert coverage == pytest.approx(level / 100, abs=slack(level / 100, 8000, 10_000))


def test_out_of_bag_sets_cover(long_classification):
    X, y = long_classification
    model = ConformalClassifier(RandomForestClassifier(60, min_samples_leaf=5, random_state=seed()), cv="oob")
    coverage = model.fit(X[:3000], y[:3000]).evaluate(X[-4000:], y[-4000:])["coverage"]
    assert coverage == pytest.approx(0.9, abs=slack(0.9, 3000, 4000))


def test_a_randomised_set_is_the_same_alone_as_in_a_batch(classification):
    X, y = classification
    model = ConformalClassifier(method="aps").fit(X[:1000], y[:1000])
    alone = np.vstack([model.predict_set(row[None], 70) for row in X[-40:]])
    np.testing.assert_array_equal(alone, model.predict_set(X[-40:], 70))


@pytest.mark.parametrize("cv", ["split", 3])
def test_class_conditional_sets_cover_the_rare_class(long_classification, cv):
    X, y = long_classification
    marginal, conditional = (
        ConformalClassifier(class_conditional=flag, cv=cv, calibration_size=0.8, random_state=seed())
        .fit(X[:10_000], y[:10_000])
        .evaluate(X[10_000:], y[10_000:])["coverage_by_class"]
        for flag in (False, True)
    )
    # A class has only its own rows to calibrate and to test on.
    tolerance = slack(0.9, 0.8 * np.bincount(y[:10_000]), np.bincount(y[10_000:]), checks=4)
    assert marginal[3] < 0.9 - tolerance[3]
    for label, coverage in conditional.items():
        assert coverage == pytest.approx(0.9, abs=tolerance[label])


def test_too_few_scores_keep_labels_in(classification):
    X, y = classification
    with pytest.warns(TooFewScoresWarning, match="takes 99 scores"):
        assert ConformalClassifier().fit(X[:100], y[:100]).predict_set(X, 99).all()
    y = np.r_[9, y[1:500] % 2]
    with pytest.warns(TooFewScoresWarning):
        sets = ConformalClassifier(class_conditional=True, cv=3).fit(X[:500], y).predict_set(X, 80)
    assert sets[:, 2].all() and not sets[:, 0].all()


def test_empty_sets_can_take_the_likeliest_label(classification):
    X, y = classification
    model = ConformalClassifier(random_state=seed()).fit(X, y)
    # Sets this small hold only a label that is mostly right, so about 65% are empty, give or take 2%.
    assert model.evaluate(X, y, 30)["empty_rate"] > 0.3
    sets = model.set_params(allow_empty=False).predict_set(X, 30)
    np.testing.assert_array_equal(sets, np.eye(4, dtype=bool)[model.predict(X)])


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-7, 30], [1.0, 2.0]])
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_any_label_type(classification, labels, container):
    X, y = classification[0][:200], (classification[1][:200] > 0).astype(int)
    named = container([labels[code] for code in y])
    model, plain = (ConformalClassifier(GaussianNB()).fit(X, target) for target in (named, y))
    assert model.classes_.tolist() == labels
    np.testing.assert_array_equal(model.predict_set(X), plain.predict_set(X))
    assert list(model.evaluate(X, named)["coverage_by_class"]) == labels


def test_probabilities_and_scores_made_elsewhere(classification):
    X, y = classification
    y = np.array(list("abcd"))[y]
    fitted = GaussianNB().fit(X[:500], y[:500])
    p, expected = fitted.predict_proba(X), ConformalClassifier(fitted).calibrate(X, y).predict_set(X)
    backwards = pd.DataFrame(p, columns=list("abcd"))[list("dcba")]
    assert (ConformalClassifier("precomputed").fit(p, y).predict_set(p) == expected).all()
    assert (ConformalClassifier("precomputed").fit(backwards, y).predict_set(backwards) == expected[:, ::-1]).all()
    own = ConformalClassifier("precomputed", method="precomputed", classes=list("abcd")).fit(-np.log(p), y)
    assert (own.predict_set(-np.log(p)) == expected).all()
    assert (own.predict(-np.log(p)) == fitted.predict(X)).all()
    with pytest.raises(InputError, match="classes="):
        ConformalClassifier("precomputed").fit(p[y != "a"], y[y != "a"])
    with pytest.raises(InputError, match="between 0 and 1"):
        ConformalClassifier("precomputed").fit(np.log(p), y)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("fallback", [None, 0])
def test_evaluate_agrees_with_scikit_learn(classification, fallback):
    X, y = classification
    model = ConformalClassifier().fit(X[:1000], y[:1000])
    report, sets = model.evaluate(X, y, 80, fallback=fallback), model.predict_set(X, 80)
    sizes = sets.sum(axis=1)
    decided = np.where(sizes == 1, sets.argmax(axis=1), -1 if fallback is None else fallback)
    assert report["matthews"] == pytest.approx(matthews_corrcoef(y, decided))
    assert report["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, decided))
    each = [(decided[y == c] == c).mean() - (decided[y != c] == c).mean() for c in range(4)]
    assert report["informedness"] == pytest.approx(np.mean(each))
    assert report["size_shares"] == pytest.approx(pd.Series(sizes).value_counts(normalize=True).to_dict())
    assert report["coverage_by_class"][2] == sets[y == 2, 2].mean()


@pytest.mark.parametrize("metric", ["balanced_accuracy", "matthews", "informedness"])
def test_best_level_maximises_its_metric(classification, metric):
    X, y = classification
    model, levels = ConformalClassifier(class_conditional=True).fit(X[:3000], y[:3000]), [55, 65, 75, 85, 95]
    merits = [model.evaluate(X[3000:], y[3000:], level)[metric] for level in levels]
    assert model.best_level(X[3000:], y[3000:], metric, levels=levels) == levels[np.argmax(merits)]


def test_mistakes_are_named(classification):
    X, y = classification
    with pytest.raises(InputError, match="CalibratedClassifierCV"):
        ConformalClassifier(LinearSVC()).fit(X, y)
    with pytest.raises(InputError, match="method must be"):
        ConformalClassifier(method="top_k").fit(X, y)
    with pytest.raises(InputError, match="not among the model's classes"):
        ConformalClassifier(GaussianNB().fit(X, y)).calibrate(X, y.astype(str))
    with pytest.raises(InputError, match="No label in y"):
        ConformalClassifier().fit(X, y).evaluate(X, y.astype(str))

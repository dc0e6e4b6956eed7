from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from seeds import FALSE_ALARM, seed, sigmas

from covercast.tabular.draws import row_uniforms
from covercast.tabular.rows import Rows, take
from covercast.tabular.scores import Scores
from covercast.tabular.splits import make_splits


def brute_quantile(values, weights, own, level):
    needed = Fraction(level, 100) * (int(weights.sum()) + int(own))
    return min((v for v in values if int(weights[values <= v].sum()) >= needed), default=np.inf)


@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(1, 4), st.booleans(), st.integers(1, 99))
def test_bounds_and_p_values_equal_brute_force(seed, n, n_folds, weighted, level):
    rng = np.random.default_rng(seed)
    values, fold = rng.integers(-30, 30, n).astype(float), rng.integers(n_folds, size=n)
    heaviest = 5 if weighted else 1
    old = Rows(rng.integers(2, size=n), rng.integers(1, heaviest + 1, n).astype(float))
    new = Rows(np.array([0, 0, 1, 1, 2]), rng.integers(1, heaviest + 1, 5).astype(float))
    edge, scale = rng.integers(-9, 9, (5, n_folds)).astype(float), rng.uniform(0.5, 2, (5, n_folds))
    scores = Scores(values, old, 3, fold, n_folds)
    bounds, p = scores.bound(edge, scale, new, level / 100), scores.p_values(edge, new)
    for row, (group, own) in enumerate(zip(new.group, new.weight, strict=True)):
        same = old.group == group
        candidates, weights = (edge[row, fold] + scale[row, fold] * values)[same], old.weight[same]
        assert bounds[row] == brute_quantile(candidates, weights, own, level)
        stranger = weights[(values >= edge[row, fold])[same]].sum()
        assert p[row] == pytest.approx((stranger + own) / (weights.sum() + own))


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 99))
def test_selection_across_folds_equals_sorting(seed, n_folds, level):
    rng = np.random.default_rng(seed)
    values, fold = rng.normal(size=399), rng.choice(n_folds, 399, p=rng.dirichlet(np.ones(n_folds)))
    edge, scale = rng.normal(0, 0.1, (200, n_folds)), rng.uniform(0.9, 1.1, (200, n_folds))
    old, new = (Rows(np.zeros(n, int), np.ones(n)) for n in (399, 200))
    expected = np.sort(edge[:, fold] + scale[:, fold] * values)[:, 4 * level - 1]
    bounds = Scores(values, old, 1, fold, n_folds).bound(edge, scale, new, level / 100)
    np.testing.assert_array_equal(bounds, expected)


@pytest.mark.parametrize(
    "container",
    [
        lambda ids: np.column_stack([ids + 1e9, np.full(len(ids), np.nan)]),
        lambda ids: sparse.csr_matrix(np.column_stack(np.divmod(ids, 50))),
        lambda ids: pd.DataFrame({"number": pd.array(ids % 2, "Int64"), "label": (ids // 2).astype(str)}),
        lambda ids: pl.DataFrame({"number": ids // 2, "label": (ids % 2).astype(str)}),
        lambda ids: ids.astype(str).tolist(),
        lambda ids: [{"word": str(each)} for each in ids],
    ],
)
def test_row_draws_are_uniform_and_ignore_the_batch(container):
    X = container(np.arange(5000))
    draws = row_uniforms(X, seed())
    assert len(np.unique(draws)) == 5000 and stats.kstest(draws, "uniform").pvalue > FALSE_ALARM
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < sigmas() / 5000**0.5
    assert row_uniforms(take(X, np.array([7])), seed())[0] == draws[7] != row_uniforms(X, seed(1))[7]


@given(st.sampled_from(["split", 2, 5, "loo"]), st.integers(5, 60), st.booleans(), st.booleans())
def test_splits_keep_training_and_calibration_apart(cv, n, shuffle, stratify):
    y = np.arange(n) % 3
    splits = make_splits(cv, y, y, size=0.3, shuffle=shuffle, stratify=stratify, rng=np.random.default_rng(n))
    for train, held in splits:
        assert sorted([*train, *held]) == list(range(n))
        if shuffle and stratify:
            assert np.abs(np.bincount(y[held], minlength=3) - np.bincount(y) * len(held) / n).max() <= 1
    if cv != "split":
        assert sorted(np.concatenate([held for _, held in splits])) == list(range(n))
    elif not shuffle:
        assert splits[0][0].max() < splits[0][1].min()

"""Prediction sets for any classifier."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.levels import check_levels, one_level
from covercast.core.ranks import TOLERANCE
from covercast.errors import InputError, TooFewScoresWarning
from covercast.estimators import final_step
from covercast.tabular.arguments import levels_in_order, tie_shares
from covercast.tabular.base import ConformalEstimator, Target
from covercast.tabular.draws import row_uniforms
from covercast.tabular.labels import check_labels, label_columns, prefit_classes
from covercast.tabular.metrics import DECISION_METRICS, decision_metrics, decisions, set_metrics
from covercast.tabular.models import Member, Precomputed
from covercast.tabular.rows import Features, Rows
from covercast.tabular.scores import Scores
from covercast.tabular.set_scores import LabelScorer

_CANDIDATE_LEVELS = tuple(np.arange(50, 100, 0.5).tolist())


@dataclass(eq=False, repr=False, kw_only=True)
class ConformalClassifier(ClassifierMixin, ConformalEstimator):
    """Sets of labels that hold the true one at a chosen rate, for two classes or more.

    The guarantees are those of `ConformalRegressor`; folds give cross-conformal sets, the analogue of CV+.

    Args:
        estimator: a classifier or pipeline with `predict_proba`, `LogisticRegression` by default. With
            `"precomputed"`, `X` holds the probabilities, one column for each class.
        method: `"lac"` for the smallest sets, `"aps"` for sets that adapt to each row's difficulty, or
            `"raps"` for those with a penalty on long ones. With `"precomputed"`, as the estimator too, `X`
            holds scores of your own, where higher is stranger.
        class_conditional: cover each class at the level, not only all classes together.
        randomized: draw the share of a label's own probability that APS and RAPS count. The draw is a
            function of the row's features and the seed, so a row's set is the same in any batch.
        penalty: what RAPS adds for each rank past `free_ranks`.
        free_ranks: how many of the likeliest labels RAPS leaves alone.
        allow_empty: if False, an empty set gets the likeliest label, which only raises coverage.
        classes: the label of each precomputed column. By default a frame's column names if they are
            labels, and otherwise the sorted labels of `y`.
        cv: `"split"`, a number of folds or a splitter, `"loo"`, `"oob"` or `"prefit"`.
        stratify: give each part of a shuffled split its share of each class.
        calibration_size: as in `ConformalRegressor`.
        shuffle: as in `ConformalRegressor`.
        group_by: as in `ConformalRegressor`.
        likelihood_ratio: as in `ConformalRegressor`.
        decay: as in `ConformalRegressor`.
        n_jobs: as in `ConformalRegressor`.
        random_state: as in `ConformalRegressor`.

    Attributes:
        classes_: the label of each column of sets, p-values and probabilities.
        estimator_: the point model.
        n_scores_: the number of calibration scores.

    Examples:
        >>> from covercast.tabular import ConformalClassifier
        >>> probabilities, labels = [[0.9, 0.1], [0.4, 0.6]] * 10, ["keep", "return"] * 10
        >>> model = ConformalClassifier("precomputed").calibrate(probabilities, labels)
        >>> model.predict_set([[0.8, 0.2], [0.3, 0.7]], level=90).tolist()
        [[True, False], [False, True]]
    """

    method: str = "lac"
    class_conditional: bool = False
    randomized: bool = True
    penalty: float = 0.01
    free_ranks: int = 1
    allow_empty: bool = True
    classes: ArrayLike | None = None
    stratify: bool = True

    def predict(self, X: Features) -> Target:
        """The point model's labels.

        Args:
            X: the features.

        Returns:
            (n,) labels.

        Raises:
            InputError: `X` has no rows, or lacks a column that calibration had.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> model.predict(X[1::2]).shape
            (75,)
        """
        X = self._check_new(X)
        if not isinstance(self.estimator_, Precomputed):
            return self.estimator_.predict(X)
        return self.classes_[self._score_labels(self.estimator_.outputs(X)).argmin(axis=1)]

    def predict_proba(self, X: Features) -> Floats:
        """The point model's probabilities.

        Args:
            X: the features.

        Returns:
            (n, classes) probabilities in the order of `classes_`.

        Raises:
            InputError: `method` is "precomputed", or `X` is refused as in `predict`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> model.predict_proba(X[1::2]).shape
            (75, 3)
        """
        X = self._check_new(X)
        if self.method == "precomputed":
            raise InputError('With method="precomputed" there are scores, but no probabilities.')
        return self._raw_outputs(self.estimator_, X)

    def predict_set(
        self,
        X: Features,
        level: ArrayLike = 90,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Bools:
        """Which labels each row's set holds.

        Args:
            X: the features.
            level: the coverage in percent, or a list of them.
            groups: (n,) each row's Mondrian group, if calibration had `groups`.
            weights: (n,) each row's weight, on the scale of the calibration weights.

        Returns:
            (n, classes) booleans in the order of `classes_`; (n, classes, levels) for a list.

        Raises:
            InputError: a level is not a percentage, `groups` or `weights` does not go with calibration's, or `X` is
                refused as in `predict`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: a label is kept in because there are too few scores to rule it out.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> model.predict_set(X[1::2], level=[80, 90]).shape
            (75, 3, 2)
        """
        X, new = self._new_rows(X, groups, weights)
        levels = levels_in_order(level)
        sets = np.empty((len(new), len(self.classes_), len(levels)), bool)
        short = np.empty((len(new), len(levels)), bool)
        for at, outputs in self._member_outputs(X):
            rows = new.take(at)
            cells = self._cells(rows)
            p = None if len(self._members) == 1 else self._p_values(outputs, rows, None)
            for column, value in enumerate(levels):
                if p is None:
                    threshold = self._scores.threshold(cells, value / 100).reshape(-1, self._width)
                    kept = self._score_labels.within(outputs[:, 0], threshold, rows.draw)
                else:
                    kept = p > 1 - value / 100 + TOLERANCE
                if not self.allow_empty:
                    empty = np.flatnonzero(~kept.any(axis=1))
                    kept[empty, self._score_labels(outputs[empty].mean(axis=1)).argmin(axis=1)] = True
                supported = self._scores.supports(cells, value / 100).reshape(-1, self._width)
                sets[at, :, column], short[at, column] = kept, ~supported.all(axis=1)
        for column, value in enumerate(levels):
            result = "labels that cannot be ruled out" if self._width > 1 else "every label"
            self._warn_too_few(short[:, column], value, value / 100, result)
        return sets if np.ndim(level) else sets[:, :, 0]

    def p_values(
        self,
        X: Features,
        *,
        smooth: bool = False,
        seed: Any = None,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """Conformal p-values of every label. A set holds the labels above `1 - level / 100`.

        Args:
            X: the features.
            smooth: as in `ConformalRegressor.p_values`.
            seed: as in `ConformalRegressor.p_values`.
            groups: as in `predict_set`.
            weights: as in `predict_set`.

        Returns:
            (n, classes) p-values in the order of `classes_`.

        Raises:
            InputError: `X`, `groups` or `weights` is refused as in `predict_set`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> model.p_values(X[1::2]).shape
            (75, 3)
        """
        X, new = self._new_rows(X, groups, weights)
        tau = tie_shares(len(new), smooth, seed)
        blocks = [
            self._p_values(outputs, new.take(at), None if tau is None else tau[at])
            for at, outputs in self._member_outputs(X)
        ]
        return np.concatenate(blocks)

    def evaluate(
        self, X: Features, y: ArrayLike, level: float = 90, *, fallback: Any = None, **rows: ArrayLike | None
    ) -> dict[str, Any]:
        """Score the sets on rows that neither trained nor calibrated the model.

        A set of one label decides for that label. Any other set abstains, which is never right.

        Args:
            X: the features.
            y: (n,) the true labels. One that is not in `classes_` is a miss.
            level: the coverage in percent.
            fallback: the label to decide for in place of abstaining, such as the negative class.
            **rows: `groups` and `weights`, as in `predict_set`.

        Returns:
            A dict of `coverage`, `coverage_by_class`, `mean_size`, `size_shares` (the share of sets of each size),
            `empty_rate`, `singleton_rate` and `n`; and for the decisions `balanced_accuracy`, `matthews` and
            `informedness`.

        Raises:
            InputError: `fallback`, or every label in `y`, is not a class; `level` is a list; or as in `predict_set`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Warns:
            TooFewScoresWarning: as in `predict_set`.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> list(model.evaluate(X[1::2], y[1::2], level=90)["coverage_by_class"])
            [0, 1, 2]
        """
        sets = self.predict_set(X, one_level(level), **rows)
        truth = self._truth(X, y)
        decided = decisions(sets, self._undecided(fallback))
        return set_metrics(sets, truth, self.classes_.tolist()) | decision_metrics(decided, truth)

    def best_level(
        self,
        X: Features,
        y: ArrayLike,
        metric: str = "matthews",
        *,
        levels: ArrayLike = _CANDIDATE_LEVELS,
        fallback: Any = None,
        **rows: ArrayLike | None,
    ) -> float:
        """The level whose decisions score best on separate data; the highest one if several tie.

        Args:
            X: features of rows that neither trained nor calibrated the model.
            y: (n,) their labels.
            metric: `"balanced_accuracy"`, `"matthews"` or `"informedness"`.
            levels: the candidates, by default 50 to 99.5 in halves.
            fallback: as in `evaluate`.
            **rows: `groups` and `weights`, as in `predict_set`.

        Returns:
            The level, in percent.

        Raises:
            InputError: `metric` is none of those, or as in `evaluate`.
            NotFittedError: neither `fit` nor `calibrate` has been called.

        Examples:
            >>> from sklearn.datasets import load_iris
            >>> from covercast.tabular import ConformalClassifier
            >>> X, y = load_iris(return_X_y=True)
            >>> model = ConformalClassifier().fit(X[::2], y[::2])
            >>> model.best_level(X[1::2], y[1::2], levels=[50, 90])
            90.0
        """
        if metric not in DECISION_METRICS:
            raise InputError(f"metric must be one of {', '.join(DECISION_METRICS)}, not {metric!r}.")
        candidates = check_levels(levels, "levels")[::-1]
        with warnings.catch_warnings():
            # A level that the scores cannot support decides nothing, and loses on its merits.
            warnings.simplefilter("ignore", TooFewScoresWarning)
            sets = self.predict_set(X, candidates, **rows)
        truth, undecided = self._truth(X, y), self._undecided(fallback)
        merits = [decision_metrics(decisions(each, undecided), truth)[metric] for each in sets.transpose(2, 0, 1)]
        return candidates[int(np.argmax(merits))]

    def _default_estimator(self) -> Any:
        return LogisticRegression(max_iter=1000)

    def _check_target(self, y: ArrayLike) -> Target:
        return check_labels(y)

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        # Fixed here, so that scores and sets cannot drift apart when an option is changed later.
        self._randomized = self.randomized and self.method in ("aps", "raps")
        self._score_labels = LabelScorer(self.method, self.penalty, self.free_ranks)
        if not self._is_precomputed() and (self.method == "precomputed" or self.classes is not None):
            raise InputError('classes and method="precomputed" need estimator="precomputed".')
        if not self._is_precomputed() and not hasattr(self._estimator(), "predict_proba"):
            raise InputError(f"{self.estimator!r} has no predict_proba. Wrap it in CalibratedClassifierCV.")
        if prefit is None:
            self.classes_ = np.unique(y)
        elif not self._trained:
            self.classes_ = prefit_classes(prefit, X, y, self.classes)
        if (unknown := label_columns(self.classes_, y) == len(self.classes_)).any():
            raise InputError(
                f"y has labels {pd.unique(y[unknown])[:5].tolist()} that are not among the model's classes, "
                f"{self.classes_[:10].tolist()}. Train on every class, and spell labels the same way."
            )
        self._width = len(self.classes_) if self.class_conditional else 1

    def _draws(self, X: Features) -> Floats | None:
        return row_uniforms(X, self._seed) if self._randomized else None

    def _model_outputs(self, model: Any, X: Features) -> Any:
        probabilities = model.predict_proba(X)
        if np.array_equal(model.classes_, self.classes_):
            return probabilities
        # This model's training rows lacked some classes.
        aligned = np.zeros((len(probabilities), len(self.classes_)))
        aligned[:, label_columns(self.classes_, model.classes_)] = probabilities
        return aligned

    def _out_of_bag_outputs(self, model: Any, X: Features) -> Any:
        # Rows that were in every bag have no probabilities, and are never scored.
        return np.nan_to_num(final_step(model).oob_decision_function_)

    def _outputs(self, member: Member, X: Features, raw: Floats | None = None) -> Floats:
        raw = super()._outputs(member, X, raw)
        if raw.shape[1] != len(self.classes_):
            raise InputError(f"There are {raw.shape[1]} columns for {len(self.classes_)} classes.")
        self._score_labels.check(raw)
        return raw

    def _store(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        truth = label_columns(self.classes_, y)
        cells = Rows(rows.group * self._width + truth % self._width, rows.weight)
        scores = self._score_labels(outputs, rows.draw)[np.arange(len(y)), truth]
        self._scores = Scores(scores, cells, self._n_groups * self._width, fold, len(self._members))

    def _cells(self, new: Rows) -> Rows:
        """The pool that each row is judged in; one for each label if classes are calibrated apart."""
        group = new.group[:, None] * self._width + np.arange(self._width)
        return Rows(group.ravel(), np.repeat(new.weight, self._width))

    def _p_values(self, outputs: Floats, new: Rows, tau: Floats | None) -> Floats:
        n, n_members, n_classes = outputs.shape
        cells = self._cells(new).take(np.arange(n * n_classes) // (n_classes // self._width))
        by_cell = self._score_labels(outputs, new.draw).transpose(0, 2, 1).reshape(-1, n_members)
        shares = None if tau is None else np.repeat(tau, n_classes)
        return self._scores.p_values(by_cell, cells, shares).reshape(n, n_classes)

    def _truth(self, X: Features, y: ArrayLike) -> Ints:
        truth = label_columns(self.classes_, self._check_actuals(X, y))
        if (truth == len(self.classes_)).all():
            raise InputError(f"No label in y is among the classes, {self.classes_[:10].tolist()}.")
        return truth

    def _undecided(self, fallback: Any) -> int:
        if fallback is None:
            return -1
        if fallback not in self.classes_.tolist():
            raise InputError(f"fallback={fallback!r} is not among the classes, {self.classes_[:10].tolist()}.")
        return int(self.classes_.tolist().index(fallback))

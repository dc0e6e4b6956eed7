"""What the tabular estimators share: splitting, fitting, and the groups and weights of rows."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from covercast.core.arrays import Bools, Floats, Ints, run_index
from covercast.core.levels import label
from covercast.core.ranks import scores_needed
from covercast.errors import InputError, TooFewScoresWarning
from covercast.tabular.models import (
    Member,
    Precomputed,
    as_columns,
    fit_router,
    is_frozen,
    out_of_bag_rows,
    routed,
    with_out_of_bag,
)
from covercast.tabular.rows import (
    Features,
    GroupBy,
    Rows,
    check_weights,
    chunks,
    count,
    group_labels,
    take,
    take_params,
)
from covercast.tabular.splits import make_splits

Target = NDArray[Any]
# A weight this small counts for nothing, and its inverse would overflow.
_NEGLIGIBLE = 1e-290
_MODEL_CELLS = 5_000_000


@dataclass(eq=False, repr=False)
class ConformalEstimator(BaseEstimator, ABC):
    """Fits models, collects their outputs on rows that they did not see, and hands those to `_store`."""

    _strategies: ClassVar[tuple[str, ...]] = ("split", "loo", "oob", "prefit")
    # Offers `set_fit_request(sample_weight=...)` here too, though `fit` takes the weights among its other keywords.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    estimator: Any = None
    _: KW_ONLY
    cv: Any = "split"
    calibration_size: float = 0.25
    shuffle: bool = True
    stratify: bool = False
    group_by: GroupBy = None
    likelihood_ratio: Callable[[Features], ArrayLike] | None = None
    decay: float | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train copies of the estimator and calibrate them as `cv` says. A prefit one is only calibrated.

        Args:
            X: the features, in any form that the estimator takes.
            y: (n,) the target.
            groups: (n,) each row's Mondrian group. Predictions then need `groups` too.
            weights: (n,) each row's calibration weight, against 1 for a new row unless given its own.
            **fit_params: for the estimator's `fit`; those with a value for each row are split with `X`.

        Returns:
            This estimator, fitted. After an error it is as it was.

        Raises:
            InputError: an option, `groups` or `weights` cannot be used.
            ValueError: `y` has missing values, or not one for each row of `X`.
            NotFittedError: `cv` is "prefit", and the estimator is not fitted.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from covercast.tabular import ConformalRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> ConformalRegressor(calibration_size=100).fit(X, y).n_scores_
            100
        """
        if not self._is_prefit():
            return self._commit(lambda draft: draft._fit(X, y, groups, weights, fit_params))
        if fit_params:
            raise InputError(f"A prefit estimator is not trained, so {sorted(fit_params)} cannot be used.")
        return self.calibrate(X, y, groups=groups, weights=weights)

    def calibrate(
        self,
        X: Features,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        predictions: ArrayLike | None = None,
    ) -> Self:
        """Calibrate a fitted model on rows that it has not seen, replacing any earlier scores.

        The model is the one that `fit` trained, or else `estimator` itself, which is used and not copied.

        Args:
            X: the features, or the predictions when `estimator="precomputed"`.
            y: (n,) the target.
            groups: as in `fit`.
            weights: as in `fit`.
            predictions: what to score in place of the model's output on `X`, such as out-of-fold
                predictions or probabilities for its training rows.

        Returns:
            This estimator, calibrated. After an error it is as it was.

        Raises:
            InputError: an option, `groups` or `weights` cannot be used, or `predictions` has the wrong length.
            ValueError: as in `fit`.
            NotFittedError: there is no fitted model, and no `predictions`.

        Examples:
            >>> from sklearn.datasets import load_diabetes
            >>> from sklearn.linear_model import Ridge
            >>> from covercast.tabular import ConformalRegressor
            >>> X, y = load_diabetes(return_X_y=True)
            >>> ConformalRegressor(Ridge().fit(X[:300], y[:300])).calibrate(X[300:], y[300:]).n_scores_
            142
        """
        return self._commit(lambda draft: draft._calibrate(X, y, groups, weights, predictions))

    @abstractmethod
    def evaluate(self, X: Features, y: ArrayLike, level: float = 90) -> dict[str, Any]:
        """Score the intervals or sets on rows that neither trained nor calibrated the model."""

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's metadata routing should pass: this estimator's requests, and those of the one it trains.

        Returns:
            A `MetadataRouter`.

        Examples:
            >>> from covercast.tabular import ConformalRegressor
            >>> ConformalRegressor().get_metadata_routing().consumes("fit", ["sample_weight"])
            {'sample_weight'}
        """
        # Weights requested here go to the estimator whether or not it requests them too.
        asks_itself = self._get_metadata_request().fit.requests["sample_weight"]
        trained = [] if asks_itself or self._is_prefit() else [self._prefit_model()]
        return fit_router(self, *trained).add_self_request(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = self._estimator()
        if hasattr(inner, "__sklearn_tags__"):
            for name in ("sparse", "allow_nan", "positive_only"):
                setattr(tags.input_tags, name, getattr(get_tags(inner).input_tags, name))
        return tags

    @abstractmethod
    def _default_estimator(self) -> Any:
        """The model used when none is given."""

    @abstractmethod
    def _check_target(self, y: ArrayLike) -> Target:
        """`y` as a checked one-dimensional array."""

    @abstractmethod
    def _model_outputs(self, model: Any, X: Features) -> Any:
        """What calibration needs from a fitted model."""

    @abstractmethod
    def _out_of_bag_outputs(self, model: Any, X: Features) -> Any:
        """The same for the training rows, from the members of an ensemble that did not see them."""

    @abstractmethod
    def _store(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        """Turn held-out outputs into scores."""

    def _prepare(self, X: Features, y: Target, prefit: Any) -> None:
        """Check the subclass's options, and learn what it needs from the target and a prefit model."""

    def _draws(self, X: Features) -> Floats | None:
        """Each row's uniform draw, for a subclass whose scores need one."""
        return None

    def _estimator(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _template(self) -> Any:
        """The estimator to copy and train."""
        return self._estimator()

    def _prefit_model(self) -> Any:
        return self._estimator()

    def _fit_model(self, X: Features, y: Target, params: dict[str, Any]) -> Any:
        model = clone(self._template())
        model.fit(X, y, **params)
        return model

    def _fit_member(self, X: Features, y: Target, params: dict[str, Any]) -> Member:
        return Member(self._fit_model(X, y, params))

    def _complete(self, member: Member, X: Features, y: Target, raw: Floats, held: Ints) -> tuple[Member, Ints]:
        """Finish a member whose model is already fitted; also gives the rows left for calibration."""
        return member, held

    def _raw_outputs(self, model: Any, X: Features) -> Floats:
        if isinstance(model, Precomputed):
            return model.outputs(X)
        return as_columns(self._model_outputs(model, X))

    def _outputs(self, member: Member, X: Features, raw: Floats | None = None) -> Floats:
        """(n, columns) all that a member says about these rows."""
        return self._raw_outputs(member.model, X) if raw is None else raw

    def _is_precomputed(self) -> bool:
        return isinstance(self.estimator, str)

    def _is_prefit(self) -> bool:
        return self._uses("prefit") or self._is_precomputed() or is_frozen(self.estimator)

    def _uses(self, strategy: str) -> bool:
        return isinstance(self.cv, str) and self.cv == strategy

    def _commit(self, work: Callable[[Self], None]) -> Self:
        """Do the work on a copy, so that a failure leaves this estimator as it was."""
        draft = copy.copy(self)
        work(draft)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Features, target: ArrayLike, groups: Any, weights: Any, params: dict[str, Any]) -> None:
        X, y = self._check_data(X, target)
        self._prepare(X, y, None)
        self._train(X, y, self._calibration_rows(X, groups, weights), routed(self._prefit_model(), params))
        self._trained = True
        validate_data(self, X, skip_check_array=True)

    def _train(self, X: Features, y: Target, rows: Rows, params: dict[str, Any]) -> None:
        if self._uses("oob"):
            model = with_out_of_bag(self._template()).fit(X, y, **params)
            raw = as_columns(self._out_of_bag_outputs(model, X))
            self._adopt(Member(model), X, y, rows, raw, out_of_bag_rows(model, X))
            return
        rng = np.random.default_rng(self._seed)
        splits = make_splits(
            self.cv, X, y, size=self.calibration_size, shuffle=self.shuffle, stratify=self.stratify, rng=rng
        )

        def fit_part(train: Ints, held: Ints) -> tuple[Member, Floats]:
            member = self._fit_member(take(X, train), y[train], take_params(params, train, len(y)))
            return member, self._outputs(member, take(X, held))

        parts = Parallel(n_jobs=self.n_jobs)(delayed(fit_part)(*split) for split in splits)
        self._members: list[Member] = [member for member, _ in parts]
        self.estimator_ = parts[0][0].model if len(parts) == 1 else self._fit_model(X, y, params)
        held = np.concatenate([held for _, held in splits])
        fold = run_index(np.array([len(held) for _, held in splits]))
        self._keep(np.concatenate([outputs for _, outputs in parts]), y[held], rows.take(held), fold)

    def _calibrate(self, X: Features, target: ArrayLike, groups: Any, weights: Any, predictions: Any) -> None:
        self._trained = getattr(self, "_trained", False) and not self._is_prefit()
        X, y = self._check_data(self._in_fitted_order(X) if self._trained else X, target)
        if self._trained:
            member = self._members[0] if len(self._members) == 1 else Member(self.estimator_)
        else:
            member = Member(Precomputed(as_columns(X).shape[1]) if self._is_precomputed() else self._prefit_model())
        try:
            self._prepare(X, y, member.model)
            raw = self._raw_outputs(member.model, X) if predictions is None else as_columns(predictions)
        except NotFittedError as error:
            raise NotFittedError(
                "Calibration needs a fitted estimator. Fit it first, or let fit(X, y) train it with "
                'cv="split". Inside cross_validate or GridSearchCV, wrap a fitted one in FrozenEstimator.'
            ) from error
        if len(raw) != len(y):
            raise InputError(f"There are {len(raw)} predictions for {len(y)} rows.")
        self._adopt(member, X, y, self._calibration_rows(X, groups, weights), raw, np.arange(len(y)))
        validate_data(self, X, skip_check_array=True)

    def _adopt(self, member: Member, X: Features, y: Target, rows: Rows, raw: Floats, held: Ints) -> None:
        """Calibrate one fitted model on the `held` rows, for which `raw` is out of sample."""
        member, held = self._complete(member, X, y, raw, held)
        self._members, self.estimator_ = [member], member.model
        outputs = self._outputs(member, take(X, held), raw[held])
        self._keep(outputs, y[held], rows.take(held), np.zeros(len(held), np.int64))

    def _keep(self, outputs: Floats, y: Target, rows: Rows, fold: Ints) -> None:
        counted = np.flatnonzero(rows.weight > _NEGLIGIBLE)
        self.n_scores_, self._n_outputs = len(counted), outputs.shape[1]
        self._store(outputs[counted], y[counted], rows.take(counted), fold[counted])

    def _check_data(self, X: Features, target: ArrayLike | None) -> tuple[Features, Target]:
        if isinstance(self.estimator, str) and self.estimator != "precomputed":
            raise InputError(f'estimator must be an estimator or "precomputed", not {self.estimator!r}.')
        if isinstance(self.cv, str) and self.cv not in self._strategies:
            names = ", ".join(map(repr, self._strategies))
            raise InputError(f"cv must be {names}, a number of folds or a splitter, not {self.cv!r}.")
        if target is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return tuple(indexable(X, self._check_target(target)))

    def _check_actuals(self, X: Features, y: ArrayLike) -> Target:
        return indexable(X, self._check_target(y))[1]

    def _calibration_rows(self, X: Features, groups: Any, weights: Any) -> Rows:
        n = count(X)
        labels = group_labels(X, self.group_by, groups)
        self._groups = None if labels is None else labels.unique()
        # The last group has no scores: it takes the labels that calibration never saw.
        self._n_groups = 1 if self._groups is None else len(self._groups) + 1
        weight = check_weights(1.0 if weights is None else weights, n, "weights")
        self._needs_weights = bool((weight > 1).any())
        if self.decay is not None:
            if not isinstance(self.decay, Real) or not 0 < self.decay <= 1:
                raise InputError(f"decay must be above 0 and at most 1, such as 0.99, not {self.decay!r}.")
            weight *= float(self.decay) ** np.arange(n, 0, -1)
        weight *= self._likelihood_ratios(X)
        if not (weight > _NEGLIGIBLE).any():
            raise InputError("Every calibration weight is zero. At least one must be positive.")
        return Rows(self._group_codes(labels, n), weight, self._draws(X))

    def _new_rows(self, X: Features, groups: Any, weights: Any) -> tuple[Features, Rows]:
        X = self._check_new(X)
        labels = group_labels(X, self.group_by, groups)
        if (labels is None) != (self._groups is None):
            raise InputError("Pass groups= both when calibrating and when predicting, or in neither.")
        if weights is None and self._needs_weights:
            raise InputError("Some calibration weights were above 1, so new rows need weights= on the same scale.")
        weight = check_weights(1.0 if weights is None else weights, count(X), "weights")
        weight *= self._likelihood_ratios(X)
        return X, Rows(self._group_codes(labels, count(X)), weight, self._draws(X))

    def _check_new(self, X: Features) -> Features:
        check_is_fitted(self)
        (X,) = indexable(X)
        if count(X) == 0:
            raise InputError("X has no rows.")
        return self._in_fitted_order(X)

    def _in_fitted_order(self, X: Features) -> Features:
        """Match a frame's columns by name, as some models would read them by position."""
        names = list(getattr(self, "feature_names_in_", []))
        if not names or not hasattr(X, "columns") or list(X.columns) == names:
            return X
        if missing := [name for name in names if name not in X.columns]:
            raise InputError(f"X lacks the columns {missing}, which calibration had.")
        return X[names]

    def _group_codes(self, labels: Any, n: int) -> Ints:
        if self._groups is None:
            return np.zeros(n, np.int64)
        return self._groups.get_indexer(labels) % self._n_groups

    def _likelihood_ratios(self, X: Features) -> Floats | float:
        if self.likelihood_ratio is None:
            return 1.0
        return check_weights(self.likelihood_ratio(X), count(X), "likelihood_ratio(X)")

    def _member_outputs(self, X: Features) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows, each with its (rows, members, columns) outputs."""
        n, cells = count(X), len(self._members) * self._n_outputs
        # Each call of a model has a fixed cost, so models see larger blocks than the arithmetic does.
        for block in chunks(n, cells, _MODEL_CELLS):
            part = X if block == slice(0, n) else take(X, block)
            each = [self._outputs(member, part) for member in self._members]
            outputs = (each[0][None] if len(each) == 1 else np.stack(each)).swapaxes(0, 1)
            del each
            for at in chunks(len(outputs), cells):
                yield slice(block.start + at.start, block.start + at.stop), outputs[at]

    def _warn_too_few(self, short: Bools, level: float, probability: float, result: str) -> None:
        if short.any():
            warnings.warn(
                f"{short.sum():,} of {len(short):,} rows get {result} at level {label(level)}, which takes "
                f"{scores_needed(probability):,} scores in each group, or as many times a new row's weight. "
                f"There are {self.n_scores_:,} in all. Add calibration rows or lower the level.",
                TooFewScoresWarning,
                stacklevel=3,
            )

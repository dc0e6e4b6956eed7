"""What a calibration asks of a spread model."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.sample_size import date_spans
from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.distribution import two_piece
from covercast.errors import InputError


@dataclass(frozen=True)
class LocationScale:
    """The (P, H) centre and spread of some forecasts, in the target's units.

    Attributes:
        stratum: a unit-free number that orders forecasts by the shape of their errors, such as slow against
            fast sellers. Large pools are split by its quantiles.
        skew: errors above the centre are sized by `scale * skew`, and those below by `scale / skew`.
    """

    location: Floats
    scale: Floats
    stratum: Floats
    skew: Floats | float = 1.0

    @classmethod
    def by_size(cls, location: Floats, scale: Floats, skew: Floats | float = 1.0) -> LocationScale:
        """Told apart by how many scales they are from zero."""
        return cls(location, scale, np.abs(location) / scale, skew)

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.location, self.scale, self.stratum, np.broadcast_to(self.skew, self.scale.shape)

    @classmethod
    def of_tails(cls, location: Floats, below: Floats, above: Floats) -> LocationScale:
        return cls.by_size(location, np.sqrt(below * above), np.sqrt(above / below))

    @property
    def tails(self) -> tuple[Floats, Floats]:
        """The sizes of errors below the centre and above it."""
        return self.scale / self.skew, self.scale * self.skew

    def with_tails(self, below: Floats, above: Floats) -> LocationScale:
        """With other tails, in the same strata."""
        return replace(self.of_tails(self.location, below, above), stratum=self.stratum)

    def take(self, pairs: slice | Ints) -> LocationScale:
        return LocationScale(*(values[pairs] for values in self.arrays))

    def where(self, kept: Bools, others: LocationScale) -> LocationScale:
        return LocationScale(*(np.where(kept, *pair) for pair in zip(self.arrays, others.arrays, strict=True)))

    def scores(self, actual: Floats) -> Floats:
        return two_piece((actual - self.location) / self.scale, 1 / self.skew)


class SpreadModel:
    """The base of a spread model of your own, to pass as an engine's `scale`. Write `predict`, and `fit` if it learns.

    A score is an error over its spread, so a constant factor changes nothing. covercast cross-fits the model
    by date, so that no error is sized by a model that saw it, and fits it again for totals.

    Examples:
        >>> from covercast import MSCP, ConformalForecaster, SpreadModel, datasets
        >>> class RootOfForecast(SpreadModel):
        ...     def predict(self, cases):
        ...         return (1 + abs(cases.point)) ** 0.5
        >>> model = ConformalForecaster("auto", horizon=3, method=MSCP(scale=RootOfForecast()))
        >>> model.fit(datasets.load_grocery().head(730)).summary()["score"][0].split(",")[0]
        'errors over RootOfForecast'
    """

    # Raw errors cannot be compared across steps, and so cannot be pooled across them or borrowed.
    is_scaled = True

    def fit(self, cases: Cases) -> SpreadModel:
        """Learn from a backtest's `cases.errors`, which are NaN where unknown or held out. This is called on a copy.

        Args:
            cases: the backtest.

        Returns:
            The fitted model.

        Examples:
            >>> import numpy as np
            >>> from covercast import MSCP, ConformalForecaster, SpreadModel, datasets
            >>> class ByStep(SpreadModel):
            ...     def fit(self, cases):
            ...         self.sizes = np.nanmean(abs(cases.errors), axis=0, keepdims=True)
            ...         return self
            ...     def predict(self, cases):
            ...         return self.sizes
            >>> model = ConformalForecaster("auto", horizon=3, method=MSCP(scale=ByStep()))
            >>> model.fit(datasets.load_grocery().head(730)).summary()["score"][0].split(",")[0]
            'errors over ByStep'
        """
        return self

    def predict(self, cases: Cases) -> Floats:
        """Size the errors of some forecasts, whose outcomes are hidden.

        Args:
            cases: the forecasts.

        Returns:
            An array shaped as `cases.point`, or with a single row or column, that is finite and above zero wherever
            the point is not NaN. A forecast's spread must not depend on which others are asked about.
        """
        raise NotImplementedError

    @property
    def description(self) -> str:
        return f"errors over {type(self).__name__}"

    def locate(self, cases: Cases) -> LocationScale:
        """The centre and spread of new forecasts."""
        # A copy, since a model may work on its arrays in place.
        scale, shape = np.asarray(self.predict(copy.deepcopy(cases.hiding())), float), cases.point.shape
        if scale.shape not in ((), shape, (shape[0], 1), (1, shape[1]), (1, 1)):
            raise InputError(
                f"{type(self).__name__}.predict must give the shape {shape}, or that with a single row or column, "
                f"not {scale.shape}."
            )
        scale = np.where(np.isnan(cases.point), np.nan, scale)
        if not (np.isnan(cases.point) | (np.isfinite(scale) & (scale > 0))).all():
            raise InputError(
                f"{type(self).__name__}.predict gave a spread that is missing, infinite or not above zero."
            )
        return LocationScale.by_size(cases.point, scale)

    @property
    def has_baselines(self) -> bool:
        return False

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        """(P, H) each baseline's share of the centre, by its name. The learner has the rest."""
        return {}

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        """The fitted model, and the centre and spread of the cases, each from a model that did not see its date."""
        span, whole = date_spans(cases.origin, ~np.isnan(cases.errors)), self._fitted_on(cases)
        # Runs of dates, since a hidden date hides every total that passes through it.
        fold, scale = span * tuning.FOLDS // (span.max() + 1), whole.locate(cases).scale
        if not np.allclose(whole.locate(cases.take(slice(1))).scale, scale[:1], rtol=1e-3, atol=0, equal_nan=True):
            raise InputError(
                f"{type(self).__name__}.predict gives a forecast another spread when it is asked about it alone. "
                "Learn whatever depends on the other forecasts, such as a mean to divide by, in fit."
            )
        for held_out in fold == np.unique(fold)[:, None, None]:
            if not np.isnan((rest := cases.hiding(held_out)).errors).all():
                scale = np.where(held_out, self._fitted_on(rest).locate(cases).scale, scale)
        return whole, LocationScale.by_size(cases.point, scale)

    def _fitted_on(self, cases: Cases) -> SpreadModel:
        fitted = copy.deepcopy(self).fit(copy.deepcopy(cases))
        if not isinstance(fitted, SpreadModel):
            raise InputError(f"{type(self).__name__}.fit must return the fitted model, not {fitted!r}.")
        return fitted


@dataclass(frozen=True)
class WrappingSpread(SpreadModel):
    """A change to another model's spread, which keeps that model's centre."""

    model: SpreadModel

    @property
    def description(self) -> str:
        return self.model.description

    @property
    def has_baselines(self) -> bool:
        return self.model.has_baselines

    def baseline_weights(self, cases: Cases) -> dict[str, Floats]:
        return self.model.baseline_weights(cases)


@dataclass(frozen=True)
class RawErrors(SpreadModel):
    """No scale at all."""

    is_scaled = False
    description = "raw errors"

    def locate(self, cases: Cases) -> LocationScale:
        return LocationScale(cases.point, np.ones_like(cases.point), np.zeros_like(cases.point))

    def cross_fit(self, cases: Cases, random_state: int) -> tuple[SpreadModel, LocationScale]:
        return self, self.locate(cases)

"""Conformalized quantile regression for time series."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import ArrayLike

from covercast.calibration.specification import Specification, Symmetry
from covercast.calibration.spreads.learned import LearnedSpread
from covercast.core.columns import level_of, parse_bound
from covercast.core.levels import check_levels
from covercast.errors import InputError
from covercast.methods.method import Method, Pool, pooled

Pair = tuple[str, str]


@dataclass(eq=False, repr=False)
class TSCQR(Method):
    """A learner's own quantile forecasts, corrected step by step (Romano, Patterson and Candes, 2019).

    By default the quantiles set the width and skew of each forecast's distribution, and the backtest sets the factor
    on them at every level. Any other `scale` gives the textbook intervals, which move the nearest pair of quantiles by
    an amount; `predict_distribution` is then still the default's.

    In an MLForecast, `name-lo-80` and `name-hi-80` take their lags from the path of the model `name`, so that a
    quantile is never fed back in as if it had happened (unless the learner has pooled or custom transforms).

    Args:
        intervals: the lower and upper columns: one pair, a list of pairs, or a mapping from level to pair.
            By default they are found by their `-lo-` and `-hi-` names.
        level: the levels at which to ask a StatsForecast model, `"auto"` or a `Learner` for its intervals. A listed
            pair whose names hold no level takes the one in the same position here.
        symmetric: True corrects both ends by one amount, and False each tail by its own. "auto" is symmetric
            where scores are few.
        pool: as in `MSCP`.
        scale: as in `MSCP`, a `SpreadModel` included; amounts are in units of it. With None they are raw.
        window: as in `MSCP`.

    Examples:
        >>> from covercast import TSCQR, ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> model = ConformalForecaster("auto", horizon=3, method=TSCQR(level=80)).fit(load_grocery().head(730))
        >>> list(model.predict_interval(90))
        ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-90', 'lgbm-hi-90']
    """

    intervals: Pair | Sequence[Pair] | Mapping[float, Pair] | None = None
    _: KW_ONLY
    level: ArrayLike = (80, 95)
    symmetric: Symmetry = "auto"
    pool: Pool = "panel"
    scale: Any = "learned"
    window: int | None = None

    def specification(self) -> Specification:
        levels = check_levels(self.level)
        intervals = self._by_level(levels)
        quantiles = {"intervals": intervals, "quantile_levels": tuple(sorted({*levels, *intervals}))}
        scale = (
            LearnedSpread(follows_quantiles=True)
            if isinstance(self.scale, str) and self.scale == "learned"
            else self.scale
        )
        return pooled(self.pool, scale, self.symmetric, self.window, **quantiles)

    def _by_level(self, levels: list[float]) -> dict[float, Pair]:
        given: Any = self.intervals or {}
        if not isinstance(given, Mapping):
            pairs = [given] if isinstance(given[0], str) else given
            named = [parse_bound(pair[0])[1] for pair in pairs]
            if len(pairs) > len(levels) and not all(named):
                raise InputError("Give the level of each pair of columns: intervals={80: (lower, upper), ...}.")
            given = {level_of(q) if q else levels[i]: pairs[i] for i, q in enumerate(named)}
        if any(isinstance(pair, str) or len(pair) != 2 for pair in given.values()):
            raise InputError(f"intervals must hold pairs of (lower, upper) columns, not {self.intervals!r}.")
        return {check_levels(level)[0]: (pair[0], pair[1]) for level, pair in given.items()}

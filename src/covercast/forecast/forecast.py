"""The predictive distributions of a panel's forecasts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Floats
from covercast.core.distribution import Distribution
from covercast.core.levels import check_count, check_levels, check_probabilities, label
from covercast.errors import InputError
from covercast.forecast import draws, paths, totals
from covercast.forecast.adjustment import Adjustment, read_changes
from covercast.forecast.explanation import explanation
from covercast.forecast.points import PointForecasts, warn_if_infinite
from covercast.limits import MAX_VALUES
from covercast.panel.frames import Frame, is_frame
from covercast.panel.keys import Keys


class Forecast:
    """One model's predictive distribution for each series and date. It does not change when its model does.

    It comes from `predict_distribution`, and is not built by hand. Each query returns the kind of frame that went in,
    with a row for each of the forecast's rows. The keys come first: the id and the time, with `cutoff` if a
    `Calibrator` was given one, and the grouping columns of a total over series.

    Args:
        calibration: the model's scores (internal).
        points: the point forecasts (internal).
        complete: gives the backtest of all series, for totals and samples (internal).

    Attributes:
        model: the name of the point forecast, which starts each answer's column name.
        distribution: the same distributions as arrays, row for row.

    Examples:
        >>> from covercast import ConformalForecaster
        >>> from covercast.datasets import load_grocery
        >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
        >>> forecast.model, len(forecast)
        ('lgbm', 6)
    """

    def __init__(self, calibration: Calibration, points: PointForecasts, complete: Callable[[], Backtest]) -> None:
        self.calibration, self.points = calibration, points
        self._complete = complete
        self.model = calibration.model
        self.cells = points.cells(calibration)
        self.distribution: Distribution = calibration.distribution(self.cells)

    def __len__(self) -> int:
        return len(self.distribution)

    def __repr__(self) -> str:
        counts = self.distribution.discrete
        kind = "counts" if np.all(counts) else "counts and continuous" if np.any(counts) else "continuous"
        return f"Forecast(model={self.model!r}, series={len(np.unique(self.cells.series))}, rows={len(self)}, {kind})"

    @property
    def keys(self) -> Keys:
        return self.points.pairs.panel.keys

    @property
    def point(self) -> Floats:
        """Each row's `{model}`."""
        return self._point_columns()[self.model]

    def to_frame(self) -> Frame:
        """The point forecast, and the distribution's mean and median.

        Returns:
            The keys, `{model}`, `{model}-raw` if it is combined, `{model}-mean` and `{model}-q-50`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.to_frame())
            ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-mean', 'lgbm-q-50']
        """
        summary = {"mean": self.distribution.mean(), "q-50": self.distribution.ppf(0.5)}
        return self.points.frame(self._point_columns() | self._named(summary))

    def interval(self, level: ArrayLike = (80, 95), joint: bool = False) -> Frame:
        """The point forecast and closed intervals.

        Args:
            level: one or more levels, in percent.
            joint: whether the band is to hold each series' whole path, and not each date by itself.

        Returns:
            The keys, `{model}`, `{model}-raw` if it is combined, and a pair such as `{model}-lo-80` and
            `{model}-hi-80` at each level.

        Raises:
            InputError: a level is not a percentage.

        Warns:
            TooFewScoresWarning: a bound is infinite, because its level takes more scores than there are.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.interval(90, joint=True))
            ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'lgbm-lo-90', 'lgbm-hi-90']
        """
        levels = check_levels(level)
        if joint:
            bounds = paths.joint_bands(self.calibration, self.cells, self.distribution, levels)
        else:
            bounds = {value: self.distribution.interval(value) for value in levels}
        return self.points.frame(self.points.with_bounds(self.calibration, self.cells, bounds))

    def ppf(self, q: ArrayLike) -> Frame:
        """Quantiles.

        Args:
            q: one or more probabilities, strictly between 0 and 1.

        Returns:
            The keys, and a column for each probability: `{model}-q-10` for 0.1.

        Raises:
            InputError: a probability is not such a fraction.

        Warns:
            TooFewScoresWarning: a quantile is infinite, because it takes more scores than there are.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.ppf([0.1, 0.975]))
            ['unique_id', 'ds', 'lgbm-q-10', 'lgbm-q-97.5']
        """
        quantiles = {p: self.distribution.ppf(p) for p in check_probabilities(q)}
        for p, values in quantiles.items():
            warn_if_infinite(f"{label(p)} quantile of {self.model}", max(p, 1 - p), values)
        return self.points.frame(self._named({f"q-{label(100 * p)}": v for p, v in quantiles.items()}))

    def cdf(self, x: Any) -> Frame:
        """P(Y <= x).

        Args:
            x: a number or a list of them, for all rows. Or each row's own value, in any form that `values` takes. A
                total also takes the long frame of actuals, and adds it up.

        Returns:
            The keys, and a column for each number, such as `{model}-cdf-3`. For rows' own values it is `{model}-cdf`.

        Raises:
            InputError: `x` has a missing value, or none for some row.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.cdf([0, 3]))
            ['unique_id', 'ds', 'lgbm-cdf-0', 'lgbm-cdf-3']
        """
        return self._at(x, "cdf", self.distribution.cdf)

    def sf(self, x: Any) -> Frame:
        """P(Y > x), such as the chance of running out of `x` units.

        Args:
            x: as in `cdf`.

        Returns:
            The keys, and a column for each number, such as `{model}-sf-3`. For rows' own values it is `{model}-sf`.

        Raises:
            InputError: as in `cdf`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.sf({"ADULT INCONTINENCE": 2, "AIR CARE": 15}))
            ['unique_id', 'ds', 'lgbm-sf']
        """
        return self._at(x, "sf", lambda values: 1 - self.distribution.cdf(values))

    def pmf(self, x: Any) -> Frame:
        """P(Y = x), for counts.

        Args:
            x: as in `cdf`.

        Returns:
            The keys, and a column for each number, such as `{model}-pmf-3`. For rows' own values it is `{model}-pmf`.

        Raises:
            InputError: the forecast is continuous, or `x` is refused as in `cdf`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.pmf(0))
            ['unique_id', 'ds', 'lgbm-pmf-0']
        """
        if not np.all(self.distribution.discrete):
            where = self.keys.describe(self.cells.series[~np.broadcast_to(self.distribution.discrete, len(self))])
            raise InputError(
                f"pmf is for counts, and the forecast of {where} is continuous. Use cdf, or pass discrete=True."
            )
        return self._at(x, "pmf", self.distribution.pmf)

    def mean(self) -> Frame:
        """The distribution's mean.

        Returns:
            The keys and `{model}-mean`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.mean())
            ['unique_id', 'ds', 'lgbm-mean']
        """
        return self.points.frame(self._named({"mean": self.distribution.mean()}))

    def sample(self, n: int, seed: int | None = None) -> Frame:
        """Draws with these marginals and the backtest's dependence over time and between series.

        Args:
            n: the number of draws.
            seed: fixes the draws.

        Returns:
            The keys, and `n` columns from `{model}-sample-0` on. Each is one future of the whole panel.

        Raises:
            InputError: `n` is not a whole number of at least 1, or the draws would pass 200 million values.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.sample(2, seed=0))
            ['unique_id', 'ds', 'lgbm-sample-0', 'lgbm-sample-1']
        """
        if check_count(n, "n") * len(self) > MAX_VALUES:
            raise InputError(
                f"{n:,} draws of {len(self):,} rows is over the limit of {MAX_VALUES:,} values. "
                f"Ask for at most {MAX_VALUES // len(self):,} at a time, with different seeds."
            )
        drawn = draws.sample(self.calibration, self.complete_backtest(), self.cells, self.distribution, n, seed)
        return self.points.frame(self._named({f"sample-{i}": draw for i, draw in enumerate(drawn)}))

    def total(self, steps: Any = None, by: str | Sequence[str] | None = None) -> Forecast:
        """The calibrated forecast of a sum. With no arguments it is each series' total over all steps.

        Args:
            steps: how many of the first steps to add up: one lead time, or one a series as a mapping, a keyed
                frame or a column's name. A pair such as `(8, 14)` is a later window, both ends included; its last step
                may be by series too. A total's time is that of its last step.
            by: static columns whose groups of series to add up, or "all". Without `steps`, there is a total
                for each group and date. A group's mean is the sum of its series' means.

        Returns:
            A `Forecast` with a row for each total. The id of a group is its value, or "total" for "all".

        Raises:
            InputError: `steps` is not a whole number of the steps forecast, `by` is not static, a group's series end on
                different dates, or this is a total over steps already.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> forecast.total(steps=2, by="all")
            Forecast(model='lgbm', series=1, rows=1, counts)
        """
        if self.points.pairs.is_total:
            raise InputError("This is already a total over steps. Pass steps and by in one call to total.")
        (skipped, last), points = totals.window_of(steps), replace(self.points, adjustment=self._adjustment)
        if by is None:
            lead_times = None if last is None else points.values(last, "steps")
            points = totals.over_steps(self.calibration, points, lead_times, skipped)
            return Forecast(self.calibration.of_totals(skipped), points, self._complete)
        groups = totals.Groups.of(points, by)
        backtest = groups.backtest(self.complete_backtest(), self.calibration)
        calibration = self.calibration.on(backtest, np.bincount(groups.of_series[groups.of_series >= 0]))
        sums = groups.points(self.calibration)
        if steps is None:
            sums = groups.with_means(sums, points, self.distribution.mean())
            return Forecast(calibration, sums, calibration.own_backtest)
        sums = totals.over_steps(calibration, sums, sums.values(last, "steps"), skipped)
        own = totals.over_steps(self.calibration, points, groups.lead_times(sums), skipped)
        means = Forecast(self.calibration.of_totals(skipped), own, self._complete).distribution.mean()
        return Forecast(calibration.of_totals(skipped), groups.with_means(sums, own, means), calibration.own_backtest)

    def adjust(self, table: Frame) -> Forecast:
        """The forecast with a planner's changes, which reach its totals, draws and orders.

        A factor multiplies a row's whole distribution, so 0 is certainly nothing. A value takes the place of
        `{model}`, with the spread that such a forecast would have. No backtest has checked either.

        Args:
            table: the id, the time, and in each row a `factor` or a `value`. A table of only ids holds for all dates,
                and one of only times for all series.

        Returns:
            A new `Forecast` with the same rows. A second adjustment comes on top of the first.

        Raises:
            InputError: a row of the table repeats, matches no row of the forecast, or has not exactly one of a factor
                and a value; a factor is negative; or this is a total.

        Examples:
            >>> import pandas as pd
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> closed = pd.DataFrame({"ds": [pd.Timestamp("2018-01-01")], "factor": 0})
            >>> forecast.adjust(closed).total(steps=1).ppf(0.9)["lgbm-q-90"].tolist()
            [0.0, 0.0]
        """
        if self.points.is_sum:
            raise InputError("This is a total. Adjust the forecast that it came from, and then take the total.")
        columns, cells, floor = self.keys.columns, self.cells, self.distribution.minimum
        factor, value = read_changes(table, self.points.table({})[[columns.id, columns.time]])
        points = replace(self.points, adjustment=self._adjustment.then(cells, factor, value, floor))
        return Forecast(self.calibration, points, self._complete)

    def explain(self) -> Frame:
        """How each row's centre and spread came about.

        Returns:
            The keys, `{model}` and the learner's own `{model}-raw`. Then each member's share of the centre:
            `weight-learner` and, if combined, one such as `weight-last-cycle` for each baseline; and `adjustment`, what
            a planner has added. Several learners each have a weight by name, and `fallback` marks any rows that a
            fallback answered in the learner's place. Then that `centre`; `spread`, the rough size of an error; and the
            same for each side, `spread-below` and `spread-above`. A bound is the centre plus that times a quantile of
            the `n_scores` scores in `pool`.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> list(forecast.explain())[:5]
            ['unique_id', 'ds', 'lgbm', 'lgbm-raw', 'weight-learner']
        """
        return self.points.frame(explanation(self.calibration, self.points, self.cells))

    def realised(self, actuals: Frame) -> Floats:
        """What each row turned out to be.

        Args:
            actuals: a long frame of the original series. A total adds it up, and other rows are ignored.

        Returns:
            An array with one outcome for each row.

        Raises:
            InputError: `actuals` lacks a column, or lacks or repeats a row that is needed.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> sales = load_grocery().head(730)
            >>> model = ConformalForecaster("auto", horizon=3).fit(sales[sales.ds < "2017-12-01"])
            >>> model.predict_distribution().total().realised(sales).tolist()
            [5.0, 42.0]
        """
        return totals.realised(self.points, actuals)[0]

    def values(self, value: Any, name: str) -> Floats:
        """One number for each row, read as `newsvendor` reads its costs.

        Args:
            value: a number, a mapping by id, a frame keyed by id (and perhaps time), or the name of a static column or
                a column of `X_df`.
            name: what errors call it, and the column to take from a frame that has several.

        Returns:
            An array with one number for each row.

        Raises:
            InputError: `value` is none of those, or has nothing for some row.

        Examples:
            >>> from covercast import ConformalForecaster
            >>> from covercast.datasets import load_grocery
            >>> forecast = ConformalForecaster("auto", horizon=3).fit(load_grocery().head(730)).predict_distribution()
            >>> forecast.values({"ADULT INCONTINENCE": 8, "AIR CARE": 3}, "price").tolist()
            [8.0, 8.0, 8.0, 3.0, 3.0, 3.0]
        """
        return self.points.values(value, name)

    def complete_backtest(self) -> Backtest:
        return replace(self._complete(), is_total=self.points.pairs.is_total, skipped=self.points.pairs.skipped)

    def _point_columns(self) -> dict[str, Floats]:
        return self.points.columns(self.calibration, self.cells)

    @property
    def _adjustment(self) -> Adjustment:
        return self.points.adjustment or Adjustment.none(self.points.by_pair(self.point))

    def _at(self, x: Any, name: str, function: Callable[[Any], Floats]) -> Frame:
        if self.points.is_sum and is_frame(x) and self.keys.columns.target in x.columns and len(x) > len(self):
            asked: dict[str, Any] = {name: self.realised(x)}
        elif is_frame(x) or isinstance(x, Mapping | pd.Series | str):
            asked = {name: self.values(x, "x")}
        else:
            numbers = pd.to_numeric(np.ravel(x), errors="coerce").astype(float)
            asked = {f"{name}-{label(value)}": value for value in numbers}
        if any(np.isnan(values).any() for values in asked.values()):
            raise InputError("x has missing values, or values that are not numbers.")
        return self.points.frame(self._named({column: function(values) for column, values in asked.items()}))

    def _named(self, answers: Mapping[str, Floats]) -> dict[str, Floats]:
        return {f"{self.model}-{name}": values for name, values in answers.items()}


def running_totals(forecast: Forecast, n_steps: int) -> Forecast:
    """The totals that `total(steps=k)` gives, for each `k` up to a number of steps."""
    points = replace(forecast.points, adjustment=forecast._adjustment)
    points = totals.running(forecast.calibration, points, np.flatnonzero(points.step < n_steps))
    return Forecast(forecast.calibration.of_totals(), points, forecast._complete)

"""Sums over steps and over groups of series, as forecasts and backtests of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from covercast.backtesting.result import Backtest
from covercast.calibration.calibration import Calibration
from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges
from covercast.core.levels import check_count
from covercast.core.sums import stretch
from covercast.errors import InputError
from covercast.forecast.adjustment import Adjustment
from covercast.forecast.points import PointForecasts
from covercast.learners.prediction import Prediction
from covercast.panel.frames import Frame, to_pandas
from covercast.panel.keys import Keys
from covercast.panel.lookup import actuals_at, match_rows
from covercast.panel.marks import CLOSED, STOCKOUT_COLUMN
from covercast.panel.panel import Panel

_RECENT = 28
# A group's own sampled series outweigh the whole panel's once there are about this many.
_PRIOR_SERIES = 10


def window_of(steps: Any) -> tuple[int, Any]:
    """How many first steps a total leaves out, and its last step in whatever form that was given."""
    if isinstance(steps, range) and steps.step == 1:
        steps = steps.start, steps.stop - 1
    if not isinstance(steps, tuple | list | range):
        return 0, steps
    if isinstance(steps, range) or len(steps) != 2:
        raise InputError(f"A window of steps is its first and its last, such as (8, 14), not {steps!r}.")
    return check_count(steps[0], "The first step, which all series share,") - 1, steps[1]


def over_steps(
    calibration: Calibration, points: PointForecasts, lead_times: Floats | None, skipped: int
) -> PointForecasts:
    """The last row of each pair's lead time, which is given row for row. None is all the steps."""
    keys, series = points.pairs.panel.keys, points.pairs.series[points.pair]
    available = np.bincount(points.pair)[points.pair]
    steps = available if lead_times is None else lead_times
    first_row = np.arange(len(series)) - points.step
    if (points.step >= available).any():
        raise InputError("A total over steps needs every step from the first on.")
    wrong = ~((steps > skipped) & (steps <= available) & (steps % 1 == 0)) | (steps != steps[first_row])
    if wrong.any():
        raise InputError(
            f"steps must be one whole number from {skipped + 1} to {available.max()} for each series, "
            f"but is {steps[wrong][0]:g} for {keys.describe(series[wrong])}."
        )
    return running(calibration, points, np.flatnonzero(points.step == steps - 1), skipped)


def running(calibration: Calibration, points: PointForecasts, rows: Ints, skipped: int = 0) -> PointForecasts:
    """These rows, each as the total of the steps up to it."""
    if calibration.combine and points.adjustment is not None:
        combined = replace(points.pairs, predictions={calibration.model: Prediction(points.adjustment.original)})
        points = replace(points, pairs=combined, combined_by=(calibration, points.pairs))
    pairs = points.pairs.totals(skipped)
    means = None if points.member_means is None else pairs.accumulate(points.by_pair(points.member_means))
    points = replace(points, pairs=pairs, member_means=None if means is None else means[points.pair, points.step])
    return points.take(rows)


def realised(
    points: PointForecasts, actuals: Frame, stockout_col: str | None = None, gaps: str = "error"
) -> tuple[Floats, Bools]:
    """The outcome of each row, and whether stock ran out in any part of it."""
    asked = np.zeros((len(points.pairs), points.pairs.horizon))
    asked[points.pair, points.step] = 1
    # A total needs every step of its window.
    needed = (asked[:, ::-1].cumsum(axis=1)[:, ::-1] if points.pairs.is_total else asked) > 0
    needed[:, : points.pairs.skipped] = False
    steps = _realised_steps(points, actuals, needed, stockout_col, gaps)
    y, n_short = points.pairs.accumulate(steps)[:, points.pair, points.step]
    return y, n_short > 0


def _realised_steps(
    points: PointForecasts, actuals: Frame, needed: Bools, stockout_col: str | None, gaps: str
) -> Floats:
    pairs = points.pairs
    if points.members is not None and points.member_of is not None:
        members = _realised_steps(points.members, actuals, needed[points.member_of], stockout_col, gaps)
        return np.array([_sums(points.member_of, each, len(pairs)) for each in members])
    columns = pairs.panel.keys.columns
    columns = replace(columns, stockout=stockout_col or columns.stockout or STOCKOUT_COLUMN)
    table = to_pandas(actuals, "actuals", [columns.id, columns.time, columns.target, *filter(None, [stockout_col])])
    pair, step = np.nonzero(needed)
    wanted = pairs.panel.keys.table(pairs.series[pair], pairs.origin[pair] + 1 + step)
    out = np.zeros((2, *needed.shape))
    out[:, pair, step] = actuals_at(table, match_rows(wanted, table, "actuals", every=gaps != "unknown"), columns, gaps)
    return out


@dataclass(frozen=True)
class Groups:
    """The series of a forecast, in groups.

    Attributes:
        of_series: each series' group, or -1 if it is not in the forecast.
        origin: each group's forecast origin.
    """

    members: PointForecasts
    keys: Keys
    of_series: Ints
    origin: Ints

    @classmethod
    def of(cls, points: PointForecasts, by: str | Sequence[str]) -> Self:
        pairs, keys = points.pairs, points.pairs.panel.keys
        by = ([] if by == "all" and by not in keys.statics else [by]) if isinstance(by, str) else list(by)
        if len(np.unique(pairs.series)) < len(pairs):
            raise InputError("A total over series needs forecasts from a single cutoff.")
        _, first, group = np.unique(keys.groups(by)[pairs.series], return_index=True, return_inverse=True)
        origin = np.full(len(first), pairs.origin.min())
        np.maximum.at(origin, group, pairs.origin)
        behind = pairs.origin < origin[group]
        if behind.any():
            raise InputError(
                f"The series {keys.describe(pairs.series[behind])} end before others in their group, so their "
                'forecasts are for other dates. Bring them up to date, leave them out with ids=, or pass gaps="zero".'
            )
        of_series = np.full(len(keys), -1)
        of_series[pairs.series] = group
        return cls(points, _group_keys(keys, by, pairs.series[first]), of_series, origin)

    @cached_property
    def panel(self) -> Panel:
        """Each group's summed target and mean features, over the dates that all its members have reached."""
        source = self.members.pairs.panel
        series = np.flatnonzero((self.of_series >= 0) & (source.sizes > 0))
        group = self.of_series[series]
        start, end = self.origin + 1, np.full(len(self.keys), source.end.max())
        np.minimum.at(start, group, source.start[series])
        np.minimum.at(end, group, source.end[series])
        offsets = offsets_of(np.maximum(end - start + 1, 0))
        empty = Panel(self.keys, start, offsets, np.zeros(0), pd.DataFrame(), events=source.events)
        sizes = np.maximum(end[group] - source.start[series] + 1, 0)
        rows, into = (
            source.rows(series, source.start[series], sizes),
            empty.rows(group, source.start[series], sizes),
        )
        values, on_sale = (
            source.knowledge.completed()[rows],
            ranges(source.start[series], sizes) >= np.repeat(source.launch[series], sizes),
        )
        add_up = partial(np.bincount, into, minlength=offsets[-1])
        y, count, closed = add_up(values).astype(float), add_up(), source.marked(CLOSED)[rows]
        # A sum that is mostly stand-ins is not known either.
        y[2 * add_up(on_sale & ~source.is_known[rows] & ~closed) > add_up(on_sale)] = np.nan
        marks = (add_up(closed) == count) * CLOSED if closed.any() else None
        features = {
            column: np.bincount(into, source.numbers(source.features[column])[rows], len(y)) / np.maximum(count, 1)
            for column in self.keys.columns.dynamic
        }
        panel = replace(empty, y=y, marks=marks, features=pd.DataFrame(features, index=pd.RangeIndex(len(y))))
        return panel if source.vintages is None else panel.with_drivers()

    def points(self, calibration: Calibration) -> PointForecasts:
        """The summed point forecasts."""
        pairs, n_groups = self.members.pairs, len(self.keys)
        group = self.of_series[pairs.series]
        point = _sums(group, calibration.point(pairs), n_groups)
        means = [_sums(group, layer, n_groups) / np.bincount(group)[:, None] for layer in self.members.future]
        row, step = np.nonzero(~np.isnan(point[self.keys.order]))
        closed = _sums(group, np.where(pairs.closed, 0.0, 1.0), n_groups) == 0
        summed = Backtest(
            self.panel,
            np.arange(n_groups),
            self.origin,
            {calibration.model: Prediction(point)},
            planned_closures=closed,
        )
        extras = pd.DataFrame(index=pd.RangeIndex(len(row)))
        future = np.reshape(means, (len(means), *point.shape))
        return PointForecasts(
            *(summed, future, self.keys.order[row], step, extras),
            members=self.members,
            member_of=group,
            adjustment=self._adjustment(group),
        )

    def _adjustment(self, group: Ints) -> Adjustment | None:
        """The members' changes as one factor for the spread, and the value that makes the sum right."""
        if (own := self.members.adjustment) is None:
            return None
        add_up = partial(_sums, group, size=len(self.keys))
        original, point, change = map(add_up, (own.original, own.point, np.abs(own.change)))
        factor = stretch(own.factor, np.abs(own.unscaled), add_up, growth=0.5) * (add_up(own.factor) > 0)
        value = np.divide(point, factor, where=(change > 0) & (factor > 0), out=np.full_like(point, np.nan))
        return Adjustment(original, factor, value)

    def lead_times(self, totals: PointForecasts) -> Floats:
        """For each of the members' rows, the last step of its group's total."""
        last = np.zeros(len(self.keys))
        last[totals.pair] = totals.step + 1
        return last[self.of_series[self.members.pairs.series[self.members.pair]]]

    def with_means(self, points: PointForecasts, members: PointForecasts, means: Floats) -> PointForecasts:
        """The groups' rows, with the sums of the means of their members' rows on the same steps."""
        sums = _sums(self.of_series[members.pairs.series], members.by_pair(means), len(self.keys))
        return replace(points, member_means=sums[points.pair, points.step])

    def backtest(self, backtest: Backtest, calibration: Calibration) -> Backtest:
        """Summed forecasts against whole groups' actuals.

        A member that has no forecast at an origin is taken to move from its recent level as the others do.
        """
        backtest = backtest.take(np.flatnonzero(self.of_series[backtest.series] >= 0))
        origins, at = np.unique(backtest.origin, return_inverse=True)
        cell, into = np.unique(at * len(self.keys) + self.of_series[backtest.series], return_inverse=True)
        when, group = np.divmod(cell, len(self.keys))
        level = _recent_level(backtest.panel, backtest.series, backtest.origin)
        forecast = _sums(into, calibration.point(backtest), len(cell))
        present, size = _sums(into, level, len(cell)), _sums(into, np.abs(level), len(cell))
        absent = _recent_level(self.panel, group, origins[when]) - present
        tiny = np.finfo(float).tiny
        change = np.nan_to_num(forecast - present)
        usual = (_sums(when, change, len(origins)) / (_sums(when, size, len(origins)) + tiny))[when]
        prior = _PRIOR_SERIES * np.abs(level).mean()
        growth = (change + prior * usual) / (size + prior + tiny)
        summed = Prediction(forecast + absent + np.abs(absent) * growth)
        return Backtest(self.panel, group, origins[when], {calibration.model: summed}).sorted()


def _group_keys(keys: Keys, by: list[str], examples: Ints) -> Keys:
    statics = pd.DataFrame(
        {column: keys.static(column).iloc[examples].array for column in by}, index=range(len(examples))
    )
    if len(by) == 1:
        ids = statics[by[0]]
    else:
        ids = statics[by[0]].astype(str).str.cat(statics[by[1:]].astype(str), "/") if by else pd.Series(["total"])
    labels = tuple(column for column in by if column != keys.columns.id)
    columns = replace(keys.columns, static=(), weight=None, text=(), stockout=None, shows_closures=False, spare=())
    return Keys(columns, keys.calendar, ids.rename(columns.id), statics[list(labels)], labels)


def _sums(into: Ints, values: Floats, size: int) -> Floats:
    """The rows of `values`, added up into `size` rows."""
    return sparse.csr_array((np.ones(len(into)), (into, np.arange(len(into)))), (size, len(into))) @ values


def _recent_level(panel: Panel, series: Ints, origin: Ints) -> Floats:
    """(pairs, 1) recent means that add up over series, because a missing value counts as zero."""
    return np.nan_to_num(panel.knowledge.outcomes(series, origin - _RECENT + 1, _RECENT, in_sums=True)).mean(
        axis=1, keepdims=True
    )

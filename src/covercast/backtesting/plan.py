"""Choose a backtest's origins, and on a large panel the sample of it that is enough."""

import math
from dataclasses import dataclass, replace

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints, hashed_uniform, ranges, run_index
from covercast.core.frozen import Frozen
from covercast.core.levels import check_count
from covercast.errors import InputError
from covercast.learners.protocol import Learner
from covercast.panel.drivers.model import relevant_span
from covercast.panel.panel import Panel

# Origins for a backtest of every series, or one where each origin costs a fit or a call.
_ORIGINS = 30
# Few series need more origins to fill a pool.
_PAIRS_WANTED = 400
_MOST_ORIGINS = 240
# Pools gain little past this many scores; a large panel gets more, as its own fit dwarfs the cost.
_CELLS, _MOST_CELLS = 30_000, 120_000
# A pair costs at least as much as this many cells, because its history has to be read.
_PAIR_COST = 4
_NIGHTLY_CELLS = 4_000
_KEPT_CELLS, _MOST_KEPT_ORIGINS = 400_000, 365
_DENSE_CELLS = 2_000_000
_FEWEST_SERIES = 30
# However many groups there are, each gets the share of the sample that one of this many would.
_FULL_GROUPS = 3
# A slow learner's backtest costs so many forecasts of the panel, if that is enough; one for sums, so many times that.
_SLOW_FORECASTS, _FEWEST_SLOW_PAIRS, _SLOW_ORIGINS, _SLOW_DENSE = 2, 1_500, 60, 4
# Each night it forecasts one series in so many again, to keep the scores current.
_SLOW_NIGHTLY = 4
_TRAINING_ROWS = 500_000
# A local learner pays a fit for each series sampled, but one series' overlapping errors say little.
_LOCAL_SERIES, _LOCAL_SHARE = 500, 0.25


def origins_for(
    learner: Learner, panel: Panel, horizon: int, n_windows: int | None = None, step_size: int | None = None
) -> Ints:
    return choose_origins(
        panel, horizon, learner.warm_up, n_windows, step_size, earliest=earliest_origin(learner, panel)
    )


def earliest_origin(learner: Learner, panel: Panel) -> int | None:
    """The period of the last time that the learner has learnt from already."""
    return None if learner.first_origin is None else panel.keys.calendar.period_of(learner.first_origin)


def choose_origins(
    panel: Panel,
    horizon: int,
    warm_up: int,
    n_windows: int | None,
    step_size: int | None,
    wanted: int | None = None,
    earliest: int | None = None,
) -> Ints:
    """Rising origins on the calendar that all series share.

    A given `n_windows` means complete windows, counted back from the end as Nixtla does. Otherwise origins run
    up to the last period but one, because the first steps of the newest ones are the freshest scores.
    """
    end = int(panel.end.max())
    # Half of all rows are in series at least this long, and in series that end no earlier than this.
    sizes = panel.end - panel.launch + 1
    length, usual_end = (_weighted_median(values, sizes) for values in (sizes, panel.end))
    trainable = int(sizes.max()) - warm_up - 1
    unseen = math.inf if earliest is None else end - earliest
    room = int(min(max((length - warm_up) // 2, horizon), trainable, unseen))
    if panel.vintages is not None:
        room = min(room, max(2 * horizon, relevant_span(panel) // 2))
    if step_size is not None:
        check_count(step_size, "step_size")
    if n_windows is not None:
        check_count(n_windows, "n_windows")
        if step_size is None:
            fits = n_windows * horizon <= min(max(room, (length - warm_up) * 3 // 4), unseen)
            step_size = horizon if fits else max(1, (room - horizon) // max(1, n_windows - 1))
        span = horizon + (n_windows - 1) * step_size
        _check_room(panel, span, end - int(panel.launch.min()) - warm_up, warm_up, unseen)
        return end - span + step_size * np.arange(n_windows)
    _check_room(panel, horizon, trainable, warm_up, unseen)
    wanted = wanted or int(np.clip(_PAIRS_WANTED // len(panel.keys), _ORIGINS, _MOST_ORIGINS))
    if step_size is None:
        step_size = out_of_step(min(room // wanted, 2 * horizon), panel.keys.calendar.season)
    span = int(min(min(room, max(wanted * step_size, 2 * horizon)) + end - usual_end, unseen))
    origins = np.arange(end - 1, end - span - 1, -step_size)[::-1]
    # The longest step needs at least one window.
    return origins if origins[0] <= end - horizon else np.append(end - horizon, origins)


@dataclass(frozen=True, eq=False)
class Sample(Frozen):
    """Which pairs a backtest runs. The choice depends on the id and origin alone, so updates repeat.

    Attributes:
        pairs: the pairs wanted at each origin, or None for all.
        groups: static columns whose every group must be well represented.
        series_share: the share of all series that the pairs are spread over. At 0, every origin has the same few.
    """

    pairs: float | None = None
    groups: tuple[str, ...] = ()
    series_share: float = 1.0
    seed: int = 0

    def pairs_at(self, panel: Panel, origins: Ints) -> tuple[Ints, Ints]:
        """The series and origin of each chosen pair whose series has an outcome after that origin."""
        first = np.searchsorted(origins, panel.launch)
        counts = np.maximum(np.searchsorted(origins, panel.end) - first, 0)
        series, at = run_index(counts), ranges(first, counts)
        origin = origins[at]
        if self.pairs is None:
            return series, origin
        share = self.pairs / np.bincount(at)[at]
        if self.groups:
            group = panel.keys.groups(self.groups)
            share = np.maximum(
                share, self.pairs / np.bincount(group)[group][series] / min(int(group.max()) + 1, _FULL_GROUPS)
            )
        among = np.maximum(share, self.series_share)
        chosen = (self._uniform(panel, series, 0 * origin) < among) & (
            self._uniform(panel, series, origin) < share / among
        )
        return series[chosen], origin[chosen]

    def training_series(self, panel: Panel, rows: Ints) -> Bools:
        """The series that a backtest's global model trains on. Fewer make it no better, so errors no smaller."""
        if self.pairs is None:
            return rows > 0
        series = np.arange(len(rows))
        share = max(_TRAINING_ROWS / max(1, int(rows.sum())), _FEWEST_SERIES / len(rows))
        return (rows > 0) & (self._uniform(panel, series, 0 * series) < share)

    def _uniform(self, panel: Panel, series: Ints, origin: Ints) -> Floats:
        return hashed_uniform(panel.keys.hashes[series], origin + (self.seed << 20))


@dataclass(frozen=True, eq=False, kw_only=True)
class ChosenPairs(Sample):
    """The very pairs of another backtest."""

    series: Ints
    origin: Ints

    def pairs_at(self, panel: Panel, origins: Ints) -> tuple[Ints, Ints]:
        chosen = np.isin(self.origin, origins)
        return self.series[chosen], self.origin[chosen]


@dataclass(frozen=True, eq=False)
class Plan(Frozen):
    """A calibration's backtest.

    Attributes:
        sample: the pairs to run at `origins`.
        nightly: the pairs to run at each origin that an update adds.
        dense: the pairs to run when sums over series need all of them.
        window: how many of the latest origins each step's pool keeps.
    """

    origins: Ints
    sample: Sample
    nightly: Sample
    dense: Sample
    window: int


def plan_calibration(
    panel: Panel,
    horizon: int,
    warm_up: int,
    n_windows: int | None,
    step_size: int | None,
    kind: Sample,
    *,
    local: bool,
    cheap: bool,
    whole: bool,
    in_sample: bool,
    slow: bool = False,
    earliest: int | None = None,
) -> Plan:
    """Choose origins and samples.

    Args:
        panel: the panel.
        horizon: the steps to forecast.
        warm_up: the periods that a series needs before it gives a training row.
        n_windows: the user's choice, which turns sampling off.
        step_size: the user's choice.
        kind: how to sample, apart from how much.
        local: whether the learner is fitted series by series.
        cheap: whether one more origin costs no more than its pairs do.
        whole: whether the engine needs every series at every origin.
        in_sample: whether the learner scores its own training dates. Its pools then slide at their first size.
        slow: whether each forecast is dear.
        earliest: the first origin that may be used.
    """
    n_series = len(panel.keys)
    sampled = not whole and n_windows is None
    many = (_SLOW_ORIGINS if slow and n_series > _FEWEST_SERIES else _MOST_ORIGINS) if cheap and sampled else None
    origins = choose_origins(panel, horizon, warm_up, n_windows, step_size, many, earliest)
    pairs = float(np.clip(len(panel.y) // 100, _CELLS, _MOST_CELLS)) / (len(origins) * max(horizon, _PAIR_COST))
    pairs = max(pairs, 1 if cheap else _FEWEST_SERIES)
    nightly = max(pairs, _NIGHTLY_CELLS / horizon, _FEWEST_SERIES)
    dense = _DENSE_CELLS / (_ORIGINS * horizon)
    if slow:
        budget = max(_SLOW_FORECASTS * n_series, _FEWEST_SLOW_PAIRS)
        pairs, dense = min(pairs, budget / len(origins)), min(dense, _SLOW_DENSE * budget / _ORIGINS)
        # With features, a forecast is made again each night until all its steps have theirs.
        one_in = horizon if panel.keys.columns.dynamic else _SLOW_NIGHTLY
        nightly = min(nightly, max(_FEWEST_SERIES, n_series / one_in))
    kept = origins_to_keep(min(nightly, n_series) if sampled else n_series, horizon)
    share = float(np.clip(_LOCAL_SERIES / n_series, _LOCAL_SHARE, 1)) if local else 1.0
    return Plan(
        origins,
        replace(kind, pairs=pairs if sampled else None, series_share=share),
        replace(kind, pairs=nightly if sampled else None),
        replace(kind, pairs=dense, groups=(), series_share=0.0 if local else 1.0),
        len(origins) if in_sample else max(len(origins), kept),
    )


def a_few_of(origins: Ints, season: int) -> Ints:
    """As many of a backtest's origins as are enough where each has every series."""
    return origins[:: out_of_step(len(origins) // _ORIGINS, season)]


def out_of_step(stride: int, season: int) -> int:
    """Up to this stride. One that shares a factor with the season would confuse the step with the weekday."""
    return next(each for each in range(max(stride, 1), 0, -1) if math.gcd(each, season) == 1)


def origins_to_keep(pairs: float, horizon: int) -> int:
    """How many origins, of so many pairs each, a pool keeps as updates add them."""
    return int(np.clip(_KEPT_CELLS // (horizon * pairs), _ORIGINS, _MOST_KEPT_ORIGINS))


def pairs_to_compare(n_origins: int, horizon: int) -> float:
    """How many series at each origin are enough to tell engines apart."""
    return max(_FEWEST_SERIES, _KEPT_CELLS / (n_origins * horizon))


def _weighted_median(values: Ints, weights: Ints) -> int:
    order = np.argsort(values)
    return int(values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])


def _check_room(panel: Panel, span: int, available: int, warm_up: int, unseen: float) -> None:
    if span > unseen:
        raise InputError(
            f"The learner has already seen all but the last {max(unseen, 0):g} periods, and a backtest takes {span} "
            "that it has not. Add later history, or use a shorter horizon or fewer windows. If its training ended "
            "earlier, say when with Trained(model, until=...)."
        )
    if span > available:
        longest = (panel.end - panel.launch).max() + 1
        raise InputError(
            f"The history is too short to backtest: the longest series has {longest} periods, and it "
            f"takes {span + warm_up + 1} ({warm_up} for the learner's lags, 1 to train on and {span} to test on). "
            "Use more history, shorter lags, a shorter horizon or fewer windows."
        )

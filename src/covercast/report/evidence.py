"""Gather what a report rests on: the model's record, its next intervals, and any actuals."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from covercast.errors import InputError, TooFewScoresWarning
from covercast.evaluation.coverage import CoverageRecord
from covercast.evaluation.intervals import Intervals, read_intervals
from covercast.evaluation.track_record import saved_by_combining
from covercast.forecast.forecast import Forecast
from covercast.forecast.points import chosen
from covercast.models.calibrated import Calibrated
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import Frame, to_pandas

# The first origins have too few scores before them to stand for today's intervals.
_WARM_UP_SHARE = 0.25
_FEWEST_LATEST_DATES = 7
_CHART_LEVELS = (50.0, 80.0, 90.0, 95.0)


@dataclass(frozen=True)
class Evidence:
    """What is known about one model.

    Attributes:
        name: the model that the report is about.
        records: each model's past intervals after the warm-up, this one first.
        n_origins: the origins in those records.
        n_warm_up: the origins before them.
        sampled_share: the share of all pairs of series and origin that they hold.
        coming: the next intervals, if they can be had.
        latest: those of them whose actuals were given, or else the last dates of a long enough record.
        before: the record before `latest`.
        saved_by_combining: the share of the interval score that combining would have saved; None if it is combined.
    """

    name: str
    records: dict[str, CoverageRecord]
    n_origins: int
    n_warm_up: int
    sampled_share: float
    coming: Intervals | None
    latest: CoverageRecord | None
    before: CoverageRecord
    saved_by_combining: float | None

    @property
    def record(self) -> CoverageRecord:
        return self.records[self.name]


def gather(model: Calibrated, forecast: Forecast | None, levels: list[float], actuals: Frame | None) -> Evidence:
    name = model.models_[0] if forecast is None else _checked(forecast, model).model
    with warnings.catch_warnings():
        # The page says so itself.
        warnings.simplefilter("ignore", TooFewScoresWarning)
        coming = _coming(model, forecast, name, levels, actuals)
    backtest = model.backtest_
    origins = np.unique(backtest.origin[backtest.scored.any(axis=1)])
    n_warm_up = min(math.ceil(_WARM_UP_SHARE * len(origins)), len(origins) - 1)
    kept = origins[n_warm_up:]
    last = np.count_nonzero(np.unique(backtest.origin) >= kept[0])
    past = to_pandas(model.backtest_intervals([*levels, *_CHART_LEVELS], int(last)), "the backtest")
    names = dict.fromkeys([name, *model.models_])
    records = {each: CoverageRecord(read_intervals(past, None, each, None, model.columns_)) for each in names}
    record, panel = records[name], backtest.panel
    possible = np.maximum(np.searchsorted(kept, panel.end) - np.searchsorted(kept, panel.launch), 0).sum()
    share = min((record.window.max() + 1) / max(int(possible), 1), 1.0)
    latest, before = _split(record) if coming is None or actuals is None else (CoverageRecord(coming), record)
    calibration = chosen(model._calibrations, name)
    saved = None if calibration.combine else saved_by_combining(calibration, kept, levels)
    return Evidence(name, records, len(kept), n_warm_up, share, coming, latest, before, saved)


def _split(record: CoverageRecord) -> tuple[CoverageRecord | None, CoverageRecord]:
    """The last horizon of dates and the rest, as a long good record would otherwise hide a recent break."""
    length = max(int(record.step.max()), _FEWEST_LATEST_DATES)
    if len(record.times) < 3 * length:
        return None, record
    recent = record.date >= len(record.times) - length
    return record.only(recent), record.only(~recent)


def _checked(forecast: Forecast, model: Calibrated) -> Forecast:
    if not isinstance(forecast, Forecast):
        raise InputError(f"forecast must come from predict_distribution, and is a {type(forecast).__name__}.")
    if forecast.points.is_sum:
        raise InputError("forecast is a total. Pass the forecast that it came from; orders may come from a total.")
    if forecast.model not in model.models_:
        raise InputError(f"forecast is of {forecast.model!r}, which is not one of this model's {model.models_}.")
    return forecast


def _coming(
    model: Calibrated, forecast: Forecast | None, name: str, levels: list[float], actuals: Frame | None
) -> Intervals | None:
    """The forecast's intervals, or the model's own if it has all that it needs to predict."""
    columns = model.columns_
    if forecast is not None:
        return read_intervals(forecast, actuals, name, levels, columns)
    if isinstance(model, ConformalForecaster) and not columns.dynamic:
        return read_intervals(model.predict_interval(levels), actuals, name, levels, columns)
    if actuals is None:
        return None
    if not isinstance(model, ConformalForecaster):
        raise InputError("A Calibrator has no forecast of its own to score against actuals. Pass forecast too.")
    table = to_pandas(actuals, "actuals", [columns.id, columns.time, *columns.dynamic])
    keys, end = model.backtest_.panel.keys, model.backtest_.panel.end
    series = keys.find(table[columns.id])
    steps = (keys.periods(table, "actuals") - end[series])[series >= 0]
    h = int(np.clip(steps.max(initial=1), 1, model.backtest_.horizon))
    ids = table[columns.id][series >= 0].unique()
    return read_intervals(model.predict_interval(levels, h, table, ids), actuals, name, levels, columns)

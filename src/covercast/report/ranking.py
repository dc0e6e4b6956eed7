"""Rank a fitted model against its rivals, on a bounded sample of its own backtest."""

from dataclasses import replace
from typing import Any

import numpy as np

from covercast.backtesting.plan import Sample
from covercast.backtesting.result import Backtest
from covercast.core.arrays import Ints
from covercast.core.levels import label
from covercast.errors import InputError
from covercast.evaluation.ranking import AUTO, NAIVE, Ranking
from covercast.models.contest import SharedHistory, contenders, contest, whose
from covercast.models.forecaster import ConformalForecaster
from covercast.models.holdout import Holdout, a_few_refits, split_of
from covercast.panel.frames import Columns
from covercast.panel.marks import CLOSED
from covercast.panel.panel import Panel
from covercast.report import words

# The most rows of history that rivals read, and the most forecasts that they make.
_ROWS, _CELLS = 1_000_000, 40_000
# So few new periods would seldom change a ranking, which costs as much as the rest of the page or more.
_PERIODS_KEPT = 14


def ranking_section(model: ConformalForecaster, levels: list[float], cache: dict[str, Any]) -> dict[str, Any]:
    """The ranking as text, or the `reason` why there is none. It is taken from the cache while that is recent."""
    now, key = int(model.backtest_.panel.end.max()), repr((levels, int(model._state.trained_until.max())))
    if cache.get("key") == key and 0 <= now - cache["made"] < _PERIODS_KEPT:
        return dict(cache["section"])
    try:
        section = _in_words(_rank(model, levels), model.backtest_.panel)
    except InputError as error:
        return {"reason": str(error)}
    cache.update(key=key, made=now, section=section)
    return section


def _in_words(ranking: Ranking, panel: Panel) -> dict[str, Any]:
    rows, record = ranking.summary().to_dict("records"), ranking.record
    repeats = {"naive": "value", "seasonal naive": panel.keys.calendar.cycle}
    return {
        "reason": "",
        "verdict": ranking.verdict,
        "levels": list(map(label, ranking.levels)),
        "rows": [
            {
                **{name: row[name] for name in ("rank", "forecaster", "model")},
                **{name: words.number(row[name]) for name in ("loss", "mae")},
                "relative_loss": words.percent(row["relative_loss"]),
                "coverage": [words.percent(row[f"coverage_{label(level)}"]) for level in ranking.levels],
            }
            for row in rows
        ],
        "absent": dict(ranking.absent),
        "repeats": next((repeats[row["model"]] for row in rows if row["forecaster"] == NAIVE), ""),
        "n_forecasts": len(record.y),
        "n_items": len(record.ids),
        "dates": " to ".join(dict.fromkeys(words.times(record.times[[0, -1]]))),
    }


def _rank(model: ConformalForecaster, levels: list[float]) -> Ranking:
    if model._state.backtester.learner.scores_out_of_bag:
        raise InputError("This model is tested on dates that it was trained on. covercast compare holds some out.")
    first, kind = model._calibrations[0], whose(model.learner)
    predictions = {each.model: each.prediction(model.backtest_) for each in model._calibrations}
    pairs = _sampled(replace(model.backtest_, predictions=predictions), first.random_state)
    history = _history_of(pairs.panel, np.unique(pairs.series))
    plain = history.plain()
    backtest = _moved(pairs, history.for_auto(pairs.horizon)[1] if kind == AUTO else plain)
    origins = np.unique(backtest.origin)
    holdout = Holdout(
        origins,
        split_of(origins, backtest.horizon),
        Sample(len(backtest) / len(origins), seed=first.random_state),
        a_few_refits(origins) if model.refit else False,
        model._chooses_refits,
        first.target,
        progress=False,
    )
    return contest(contenders(kind, backtest, holdout, first.combine), history, plain, holdout, levels)


def _sampled(backtest: Backtest, seed: int) -> Backtest:
    """As many series as the rows allow, and then as many of their pairs as the cells do."""
    panel, random = backtest.panel, np.random.default_rng(seed)
    series = np.unique(backtest.series)
    series = random.permutation(series[panel.keys.hashes[series].argsort()])
    rows_before = np.cumsum(panel.sizes[series]) - panel.sizes[series]
    pairs = np.flatnonzero(np.isin(backtest.series, series[rows_before < _ROWS]))
    return backtest.take(np.sort(random.permutation(pairs)[: _CELLS // backtest.horizon]))


def _history_of(panel: Panel, series: Ints) -> SharedHistory:
    """These series as a user would give them, with closures apart, however they were declared."""
    columns = panel.keys.columns
    roles = {columns.id, columns.time, columns.target, columns.stockout, *columns.static, *columns.by_row}
    table = panel.as_given(series=series)
    rows = panel.rows(series, panel.start[series], panel.sizes[series])
    rows = rows[:0] if panel.marks is None else rows[panel.marks[rows] & CLOSED > 0]
    owner = panel.series_of(rows)
    return SharedHistory(
        table[[name for name in table if name in roles]],
        panel,
        Columns(columns.id, columns.time, columns.target, stockout=columns.stockout),
        "unknown" if table[columns.target].isna().any() else "error",
        panel.keys.table(owner, panel.period_of(rows, owner)) if len(rows) else None,
    )


def _moved(backtest: Backtest, panel: Panel) -> Backtest:
    """The same forecasts, on a panel that numbers its series and periods afresh."""
    keys = backtest.panel.keys
    named = keys.table(backtest.series, backtest.origin)
    series, origin = panel.keys.find(named[keys.columns.id]), panel.keys.periods(named, "the backtest")
    return Backtest(panel, series, origin, backtest.predictions)

"""Fill the template, and put the page in place."""

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from covercast.core.levels import check_levels, label
from covercast.errors import InputError
from covercast.evaluation import verdict
from covercast.forecast.forecast import Forecast
from covercast.inventory.simulation import Simulation
from covercast.methods.mscp import MSCP
from covercast.models.calibrated import Calibrated
from covercast.models.forecaster import ConformalForecaster
from covercast.panel.frames import Frame
from covercast.report import charts, tables, words
from covercast.report.evidence import gather
from covercast.report.item_data import item_data
from covercast.report.orders import OrderList
from covercast.report.policies import simulation_section
from covercast.report.projection import Projection
from covercast.report.ranking import ranking_section
from covercast.storage.atomic import write_bytes

_SCRIPTS = ("search.js", "chart.js", "reasons.js", "items.js")


def write_report(
    model: Calibrated | None,
    path: str | os.PathLike[str],
    *,
    forecast: Forecast | None = None,
    orders: Frame | None = None,
    open_orders: Any = None,
    simulation: Simulation | None = None,
    level: ArrayLike = (80, 95),
    actuals: Frame | None = None,
    title: str | None = None,
    cache: dict[str, Any] | None = None,
) -> Path:
    """Write one HTML page that says how far a model's intervals can be trusted, and what to order.

    A forecaster is ranked against `"auto"` and a naive forecast, as in `compare`. Any item opens to its history, its
    forecast, and its projected stock and the reasons for its order. The page needs no other file and no network. It
    replaces an older one whole, or not at all.

    Args:
        model: a fitted `ConformalForecaster` or `Calibrator`. With a `simulation` it may be None or unfitted, for a
            page of that alone.
        path: the file to write.
        forecast: the forecast to draw, from `predict_distribution`; its model is the one examined. By default
            the first model predicts, or if it needs `X_df` its latest backtest windows are drawn.
        orders: the result of `replenish` or `newsvendor`.
        open_orders: what `replenish` was given, so that projected stock shows them on their dates.
        simulation: the result of `simulate`.
        level: the levels to judge, in percent. Slices and the worst items use the highest with finite bounds.
        actuals: what happened on the forecast's dates, whole or in part, as a second test.
        title: the page's heading.
        cache: for one model's nightly reports, a dict that starts empty and keeps the ranking as JSON values. The
            ranking is then made again only after 14 new periods or a `retrain`.

    Returns:
        The path.

    Raises:
        InputError: `model` or `simulation` is of another kind, `path` is a folder, `forecast` is a total or another
            model's, a `Calibrator` comes with `actuals` and no `forecast`, `open_orders` comes without the orders of
            `replenish`, or a page of a simulation alone is given a forecast, orders or actuals.
        NotFittedError: the model has not been fitted, and there is no `simulation`.

    Examples:
        >>> import tempfile
        >>> from covercast import ConformalForecaster, datasets, report
        >>> model = ConformalForecaster("auto", horizon=3).fit(datasets.load_grocery().head(730))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report.write_report(model, f"{folder}/report.html", title="Two items").name
        'report.html'
    """
    path, levels = Path(path), check_levels(level)
    if not isinstance(model, Calibrated) and (model is not None or simulation is None):
        raise InputError(f"model must be a ConformalForecaster or a Calibrator, not {type(model).__name__}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write, such as report.html.")
    played = None if simulation is None else simulation_section(simulation)
    if model is None or (played and not hasattr(model, "state_")):
        if any(each is not None for each in (forecast, orders, open_orders, actuals)):
            raise InputError("A forecast, orders or actuals need a fitted model. Pass one, or the simulation alone.")
        page = _render("simulation_alone.html", title=title or "Simulation report", simulation=played)
    else:
        ordered = None if orders is None else OrderList.read(orders, model.backtest_.panel.keys)
        if open_orders is not None and not (ordered and ordered.repeats):
            raise InputError("open_orders goes with the result of replenish. Pass that as orders.")
        contents = _contents(model, forecast, ordered, open_orders, levels, actuals)
        if isinstance(model, ConformalForecaster):
            contents["ranking"] = ranking_section(model, levels, {} if cache is None else cache)
        page = _render("report.html", title=title or "Forecast report", simulation=played, **contents)
    write_bytes(path.resolve(), page.encode())
    return path


def _contents(
    model: Calibrated,
    forecast: Forecast | None,
    orders: OrderList | None,
    open_orders: Any,
    levels: list[float],
    actuals: Frame | None,
) -> dict[str, Any]:
    evidence, panel = gather(model, forecast, levels, actuals), model.backtest_.panel
    record, calendar, volume = evidence.record, panel.keys.calendar, tables.volumes(panel)
    by_model = {name: [verdict.overall(each, level) for level in levels] for name, each in evidence.records.items()}
    latest = [verdict.lately(evidence.latest, evidence.before, level) for level in levels] if evidence.latest else []
    bounded = [row["level"] for row in by_model[evidence.name] if row["status"] != verdict.UNBOUNDED]
    top = max(bounded or levels)
    worst = tables.worst_items(record, top)
    coming = evidence.coming
    projection = None
    if orders and orders.repeats and not orders.of_groups and coming:
        projection = _projection(model, forecast, evidence.name, orders, open_orders)
    return {
        "evidence": evidence,
        "n_series": len(panel.keys),
        "horizon": words.periods(model.backtest_.horizon, calendar),
        "history_end": words.times(calendar.times(panel.end.max(keepdims=True)))[0],
        "method": type(model.get_params(deep=False)["method"] or MSCP()).__name__,
        "headline": verdict.headline(by_model[evidence.name], latest),
        "by_model": by_model,
        "latest": latest,
        "top": top,
        "ranking": None,
        "slices": tables.slices(record, panel, volume, top),
        "worst": worst,
        "items": item_data(panel, volume, coming, levels[0], orders, projection),
        "orders": orders and orders.section(),
        "exceptions": tables.exception_table(model.exceptions(), model.columns_),
        "calibration": tables.calibration_table(model.summary()),
        "n_unbounded": 0 if coming is None else int(np.isinf(np.array(coming.bounds(levels[-1]))).any(axis=0).sum()),
        "charts": charts.coverage_charts(evidence, levels),
        "fans": charts.fan_charts(evidence, panel, volume, levels, [row["id"] for row in worst]),
    }


def _projection(
    model: Calibrated, forecast: Forecast | None, name: str, orders: OrderList, open_orders: Any
) -> Projection | None:
    """From the forecast, or the model's own if it can predict unaided."""
    if forecast is None and isinstance(model, ConformalForecaster) and not model.columns_.dynamic:
        forecast = model.predict_distribution(model=name)
    return None if forecast is None else Projection.of(forecast, orders.table, open_orders)


def _render(template: str, **contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=words.number,
        amount=words.amount,
        units=words.units,
        percent=words.percent,
        times=words.times,
        level=label,
    )
    folder = resources.files(__package__) / "templates"
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(script=script, script_digest=digest, **contents)

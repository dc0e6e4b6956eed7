"""From each saved format to the next. Steps work on records, so they stay as they are when the code moves."""

import pickle
import pkgutil
from typing import Any

import numpy as np

from covercast.learners.prediction import from_columns
from covercast.storage.bytecode import make_code, make_function
from covercast.storage.schema import Record, map_records

# Format 1 named records after classes. These keep their contents: the new tag, and any `old>new` field names.
_RENAMED = {
    "Blend": "combination recipe>featurizer",
    "Calibration": "calibration recipe>specification scale>spread shape>held_out layout>strata",
    "QuantileCalibration": "quantile-calibration recipe>specification scale>spread shape>held_out layout>strata",
    "Edge": "tail",
    "EnsembleLearner": "ensemble",
    "FeatureRecipe": "featurizer",
    "FittedState": "forecaster",
    "HistoryScale": "history",
    "Layout": "strata bands>edges",
    "LearnedScale": "widened",
    "LevelTracker": "level-tracker",
    "MLLearner": "mlforecast",
    "RawErrors": "raw",
    "Recipe": "specification levels>tracked_levels",
    "RegressorScale": "regressed recipe>featurizer",
    "Shape": "location-scale kind>stratum",
    "StatsLearner": "statsforecast",
    "ThresholdTracker": "threshold-tracker",
    "Tracking": "tracking edges>tails",
}
_LOG_STEP = 20
# Columns of order tables that were passed over before review periods, and would now change an order or stop the run.
_UNREAD_COLUMNS = (
    *("cost", "cost_price", "due_date", "fill_rate", "lead_time_spread", "purchase_price", "review_period"),
    *("shelf_life", "supplier_minimum"),
)


class Unpickler(pickle.Unpickler):
    """For pickles from earlier releases, and from other versions of Python."""

    def find_class(self, module: str, name: str) -> Any:
        # Format 1 pickled the command line's regressor, which was LightGBM's with one more attribute.
        if (module, name) == ("covercast.batch.learner", "RelativeLGBM"):
            return pkgutil.resolve_name("lightgbm:LGBMRegressor")
        found = super().find_class(module, name)
        match module.partition(".")[0], name:
            case "cloudpickle", "_make_function":
                return make_function
            case "cloudpickle", "_builtin_type":
                return lambda kind: make_code if kind == "CodeType" else found(kind)
        return found


def _from_1(tree: Any) -> Any:
    tree = map_records(_record_from_1, tree)
    if not isinstance(tree, dict):
        return tree  # The rows of a partition that waits.
    if "partitions" in tree:
        files = {name: f"partitions/{entry.pop('file')}" for name, entry in tree["partitions"].items()}
        tree["model"] |= {"combine": _is_learned(tree["model"]["method"]), "maximum": None, "clean": True}
        return {"notes": tree, "files": files}
    options = tree.get("attributes", tree)
    fitted = options.pop("state_", None) or options.pop("calibrations_", None)
    if isinstance(fitted, Record) and (learner := fitted.fields["backtester"].fields["learner"].fields).get("relative"):
        options["learner"] = Record("auto", {"freq": learner["template"].freq})
    calibrations = fitted.fields["calibrations"] if isinstance(fitted, Record) else fitted
    options["combine"] = calibrations[0].fields["combine"] if calibrations else _is_learned(options["method"])
    options |= {"maximum": None, "clean": True} | ({"country": None} if "learner" in options else {})
    return {"kind": "forecaster" if "learner" in options else "calibrator", "options": options, "fitted": fitted}


def _record_from_1(old: Record) -> Any:
    if old.tag in ("Source", "Training", "Experience"):
        return old.fields  # Their owners take these over.
    tag, *renames = _RENAMED.get(old.tag, old.tag.lower()).split()
    new = {dict(each.split(">") for each in renames).get(name, name): value for name, value in old.fields.items()}
    match tag:
        case "columns":
            new |= {"id_is_feature": False, "order": (new["id"], *new["static"], *new["dynamic"])}
            new |= {"stockout": None, "closed": None, "shows_closures": False, "spare": ()}
        case "panel":
            new |= {"marks": None, "cleans": True, "events": None, "vintages": None}
        case "keys":
            new |= {"ranks": {}, "predecessors": {}}
        case "sample":
            new["series_share"] = 0.0 if new["whole_series"] else 1.0
        case "target":
            new["maximum"] = None
        case "location-scale":
            new["skew"] = 1.0
        case "widened":
            new["least_age"] = new["experience"]["youngest"]
        case "backtest":
            new |= {
                "predictions": _predictions(new["paths"]),
                "is_total": False,
                "skipped": 0,
                "planned_closures": None,
            }
        case "calibration" | "quantile-calibration":
            combine = new["specification"].fields["spread"].tag == "learned"
            new |= {"model": new["source"]["name"], "combine": combine, "undershoot": np.inf, "totals": None}
        case "combination":
            # Distances are now on a log scale, where the same forecasts lie further below the baselines.
            low, high = map(float, new["reach"] * [3, 1])
            new |= {
                "network": _network(new["network"].fields, new["limits"], new["growth"]),
                "forecast_range": Record("forecast-range", {"low": min(low, 0), "high": max(high, 0), "power": 0.75}),
                "most_effect": np.inf,
                "unit_power": 0.0,
                "has_baselines": True,
            }
            return Record("networked", {"combination": Record(tag, new)})
        case "specification":
            scale, training = new["scale"], new["training"]
            named = {"learned": "learned", "history": "history", "None": "raw"}.get(str(scale), "regressor")
            new |= {
                "spread": Record(
                    named, {"regressor": scale, "dormant": 1.0, "growth": 0.0, "follows_quantiles": False}
                ),
                "weights": _decay(new["decay"]),
                "weighted_refit": training.get("decay") is not None,
                "wrap_learner": Record("bootstrap", training) if training.get("n_members") else None,
                "quantile_levels": training.get("levels", ()),
            }
        case "statsforecast":
            new |= new["training"]
        case "mlforecast" | "ensemble":
            new |= _mlforecast(new["template"], new["fitted"], new["training"])
        case "forecaster":
            training, backtest = (
                new["learner"].fields["training"],
                new["calibrations"][0].fields["backtest"].fields,
            )
            backtest["panel"].fields["keys"].fields["columns"].fields["id_is_feature"] = training["id_is_feature"]
            shown = {"input_size": training["input_size"], "weights": _decay(training["decay"])}
            horizon = next(iter(backtest["paths"].values())).shape[1]
            new["learner"].fields |= _trained_on(backtest["panel"], new["trained_until"], shown)
            learners = {"learner": new["learner"], "untrained": None}
            new["backtester"] = Record("backtester", {**learners, "horizon": horizon, **shown})
            new["past_learners"] = {}
    return Record(tag, new)


def _is_learned(method: Record | None) -> bool:
    """Whether an engine has the scale that in format 1 always combined."""
    if method is None:
        return True
    return _is_learned(method.fields["base"]) if "base" in method.fields else method.fields["scale"] == "learned"


def _network(old: dict[str, Any], limits: Any, growth: float) -> Record:
    """Format 1 had one scale for both tails, and multiplied it by a power of the step.

    The log of the step is a feature, so one more hidden unit, which passes it on, does that inside the network.
    """
    inner, inner_bias, outer, outer_bias = (old[name] for name in ("inner", "inner_bias", "outer", "outer_bias"))
    inner, inner_bias = (np.pad(each, ((0, 0), (0, 1), (0, 0))) for each in (inner, inner_bias))
    outer, outer_bias = np.pad(outer, ((0, 0), (0, 0), (0, 1))), outer_bias.copy()
    _, highest, mean, deviation = limits[:, _LOG_STEP, 0]
    inner[:, -1, _LOG_STEP], inner_bias[:, -1], outer[:, -1, -1] = deviation, mean, growth
    outer_bias[:, -1] -= np.log(np.mean(np.arange(1, round(np.exp(highest)) + 1) ** growth))
    outer, outer_bias = (np.concatenate([each, each[:, -1:]], axis=1) for each in (outer, outer_bias))
    return Record("network", {"inner": inner, "inner_bias": inner_bias, "outer": outer, "outer_bias": outer_bias})


def _trained_on(panel: Record, until: Any, shown: dict[str, Any]) -> dict[str, Any]:
    """What either library's learner now keeps of its training."""
    history = Record("shown", {"panel": panel, "series": np.arange(len(until)), "last": until, **shown})
    columns = panel.fields["keys"].fields["columns"]
    return {"trained_on": history, "trained_until": until, "columns": columns, "n_labels": {}}


def _decay(rate: float | None) -> Record | None:
    return None if rate is None else Record("decay", {"rate": rate})


def _predictions(paths: dict[str, Any]) -> dict[str, Record]:
    """Format 1 kept quantiles and private state as columns beside the point forecasts."""
    stand_in = paths.get("note:recent average")
    notes = {name[5:]: values for name, values in paths.items() if name.startswith("note:") and values is not stand_in}
    found = from_columns({name: values for name, values in paths.items() if not name.startswith("note:")}, notes)
    fields = {
        model: {"point": each.point, "quantiles": each.quantiles, "state": each.state, "has_point": each.has_point}
        for model, each in found.items()
    }
    return {
        model: Record("prediction", {**each, "stand_in": stand_in, "members": {}}) for model, each in fields.items()
    }


def _mlforecast(template: Any, fitted: Any, training: dict[str, Any]) -> dict[str, Any]:
    def wrapped(model: Any) -> Any:
        if isinstance(model, list):
            return list(map(wrapped, model))
        return Record("relative", {"regressor": model, "least_unit": float(vars(model).pop("least_unit_"))})

    regressors, fitted.models_, fitted.ts.date_features = fitted.models_, {}, template.ts.date_features
    first = next(iter(regressors.values()))
    relative = hasattr(first[0] if isinstance(first, list) else first, "least_unit_")
    options = {"fit": training["options"], "n_jobs": training["n_jobs"], "as_cross_validation": False}
    return {
        "options": Record("fit-options", options),
        "relative": relative,
        "anchors_bounds": training["anchor_bounds"],
        "regressors": {name: wrapped(model) for name, model in regressors.items()} if relative else regressors,
        "bootstrap": Record("bootstrap", training),
        "random_state": training["random_state"],
    }


def with_order_rule(notes: dict[str, Any]) -> dict[str, Any]:
    """The command line's notes from before review periods, when every order was a single one.

    A state that never ordered has chosen no rule, so it is left to be asked.
    """
    if "repeats" in notes or "request" not in notes:
        return notes
    request = notes["request"]
    if not (request["terms"] or notes["stock"]):
        return notes | {"repeats": None}
    terms = request["terms"] | {"review_period": 0.0, "ignore": list(_UNREAD_COLUMNS)}
    return notes | {"repeats": False, "request": request | {"terms": terms}}


def with_sales_decimal(notes: dict[str, Any]) -> dict[str, Any]:
    """The command line's notes from when the decimal mark of the sales held for every other file too."""
    if "sales_decimal" in (dialect := notes.get("dialect", {"sales_decimal": None})):
        return notes
    return notes | {"dialect": dialect | {"decimal": None, "sales_decimal": dialect["decimal"]}}


MIGRATIONS = {1: _from_1}
"""The step from each version to the next."""

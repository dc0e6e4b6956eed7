"""Conformal prediction for time-series panels: intervals that cover, distributions and orders."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covercast.backtesting.result import Backtest
    from covercast.backtesting.run import backtest
    from covercast.core.planning import adjusted_level, calibration_size, coverage_distribution
    from covercast.errors import InputError, StateError, TooFewScoresWarning, UnsupportedLevelError
    from covercast.evaluation.scoring import evaluate
    from covercast.forecast.forecast import Forecast
    from covercast.inventory.orders import marginal_benefit, newsvendor
    from covercast.inventory.replay import replay_orders
    from covercast.methods.aci import ACI
    from covercast.methods.enbpi import EnbPI
    from covercast.methods.mscp import MSCP
    from covercast.methods.nexcp import NexCP
    from covercast.methods.pid import PID
    from covercast.methods.tscqr import TSCQR, quantile_models
    from covercast.models.calibrator import Calibrator
    from covercast.models.compare import compare
    from covercast.models.forecaster import ConformalForecaster
    from covercast.panel.frequency import infer_frequency

# Names load on first use, so that the command line starts without the heavy libraries.
_HOMES = {
    "backtesting.result": ["Backtest"],
    "backtesting.run": ["backtest"],
    "core.planning": ["adjusted_level", "calibration_size", "coverage_distribution"],
    "errors": ["InputError", "StateError", "TooFewScoresWarning", "UnsupportedLevelError"],
    "evaluation.scoring": ["evaluate"],
    "forecast.forecast": ["Forecast"],
    "inventory.orders": ["marginal_benefit", "newsvendor"],
    "inventory.replay": ["replay_orders"],
    "methods.aci": ["ACI"],
    "methods.enbpi": ["EnbPI"],
    "methods.mscp": ["MSCP"],
    "methods.nexcp": ["NexCP"],
    "methods.pid": ["PID"],
    "methods.tscqr": ["TSCQR", "quantile_models"],
    "models.calibrator": ["Calibrator"],
    "models.compare": ["compare"],
    "models.forecaster": ["ConformalForecaster"],
    "panel.frequency": ["infer_frequency"],
}
_SUBMODULES = ("datasets", "distributed", "limits", "plot", "report", "tabular")

__all__ = [
    "ACI",
    "MSCP",
    "PID",
    "TSCQR",
    "Backtest",
    "Calibrator",
    "ConformalForecaster",
    "EnbPI",
    "Forecast",
    "InputError",
    "NexCP",
    "StateError",
    "TooFewScoresWarning",
    "UnsupportedLevelError",
    "adjusted_level",
    "backtest",
    "calibration_size",
    "compare",
    "coverage_distribution",
    "evaluate",
    "infer_frequency",
    "marginal_benefit",
    "newsvendor",
    "quantile_models",
    "replay_orders",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]

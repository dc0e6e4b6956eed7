"""Conformal prediction for time-series panels: intervals that cover, distributions and orders."""

import lazy_loader

__version__ = "0.2.0"

# The names in `__init__.pyi` load on first use, so that the command line starts without the heavy libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted(set(__all__) - {"datasets", "distributed", "learners", "limits", "plot", "report", "tabular"})

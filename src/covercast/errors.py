"""The errors and warnings that covercast raises on its own account."""

import inspect
import itertools
import traceback


def caller_stacklevel() -> int:
    """The `stacklevel` at which a warning names the user's line, however deep in covercast it is raised."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return len(list(itertools.takewhile(lambda name: name.startswith("covercast."), modules)))


class InputError(ValueError):
    """The data or an option cannot be used; the message names the cause and the mend.

    It is a `ValueError`.

    Examples:
        >>> from covercast import calibration_size
        >>> calibration_size(0.9, slack=0.05)
        Traceback (most recent call last):
        covercast.errors.InputError: level is a percentage, at least 1 and below 100, not 0.9. Did you mean 90?
    """


class UnsupportedLevelError(InputError):
    """An order needs a quantile beyond what the calibration scores support.

    It is an `InputError`.

    Examples:
        >>> from covercast import newsvendor, tabular
        >>> system = tabular.ConformalPredictiveSystem("precomputed").calibrate([5, 5, 5], [4, 5, 7])
        >>> newsvendor(system.predict_distribution([5]), service_level=99)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        covercast.errors.UnsupportedLevelError: A critical ratio of 0.99 is beyond what the scores support ...
    """


class StateError(ValueError):
    """A saved model is missing, damaged, or from a newer release.

    It is a `ValueError`.

    Examples:
        >>> from covercast import ConformalForecaster
        >>> ConformalForecaster.load("no-such-model.zip")
        Traceback (most recent call last):
        covercast.errors.StateError: There is no saved model at no-such-model.zip.
    """


class TooFewScoresWarning(UserWarning):
    """A bound is infinite because there are too few calibration scores for its level.

    Examples:
        >>> import warnings
        >>> from covercast import TooFewScoresWarning, tabular
        >>> model = tabular.ConformalRegressor("precomputed").calibrate([5, 5, 5], [4, 5, 7])
        >>> with warnings.catch_warnings(action="ignore", category=TooFewScoresWarning):
        ...     model.predict_interval([5], level=90).tolist()
        [[-inf, inf]]
    """


class DataWarning(UserWarning):
    """The data holds something that a planner should look at, such as a gross value. `exceptions()` lists it all.

    Examples:
        >>> import warnings
        >>> from covercast import ConformalForecaster, DataWarning, datasets
        >>> sales = datasets.load_grocery().head(730)
        >>> sales.loc[700, "y"] = 90_000
        >>> with warnings.catch_warnings(record=True, action="always", category=DataWarning) as seen:
        ...     model = ConformalForecaster("auto", horizon=3).fit(sales)
        >>> str(seen[0].message).split(".")[0]
        '1 gross value was set aside, at (AIR CARE, 2017-12-02)'
    """

"""The errors and warnings that covercast raises on its own account."""


class InputError(ValueError):
    """The data or an option cannot be used; the message names the cause and the mend."""


class UnsupportedLevelError(InputError):
    """An order needs a quantile beyond what the calibration scores support."""


class StateError(ValueError):
    """A saved model is missing, damaged, or from a newer release."""


class TooFewScoresWarning(UserWarning):
    """A bound is infinite because there are too few calibration scores for its level."""

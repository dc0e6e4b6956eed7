"""How a comparison stays out of sample: calibrate on the earlier origins, and score on the later ones."""

from dataclasses import dataclass, field

import numpy as np

from covercast import tuning
from covercast.backtesting.backtester import Backtester
from covercast.backtesting.plan import Sample
from covercast.backtesting.result import Backtest
from covercast.backtesting.staleness import freshened
from covercast.calibration.calibration import Calibration
from covercast.calibration.specification import Specification
from covercast.core.arrays import Ints
from covercast.errors import InputError
from covercast.models.calibrated import calibrate
from covercast.panel.panel import Panel
from covercast.panel.target import Target

_CALIBRATION_SHARE = 0.6


def split_of(origins: Ints, horizon: int) -> int:
    """The first origin to score."""
    split = int(max(origins[int(_CALIBRATION_SHARE * len(origins))], origins[0] + horizon))
    if split > origins[-1]:
        raise InputError(
            "It takes an origin at least one horizon after the first to compare: use more windows or history."
        )
    return split


def a_few_refits(origins: Ints) -> int:
    """The `refit` that keeps a learner fresh at a bounded cost."""
    return -(-len(origins) // tuning.REFITS)


@dataclass(frozen=True)
class Holdout:
    """The terms that all who are compared share.

    Attributes:
        split: the first origin that is scored, and the last period that a calibration is fitted on.
        chooses_refits: whether a learner that proves stale is refitted.
    """

    origins: Ints
    split: int
    sample: Sample
    refit: bool | int
    chooses_refits: bool
    target: Target
    progress: bool | None
    _fitted: dict[Backtest, list[Calibration]] = field(default_factory=dict)

    def backtest(self, backtester: Backtester, panel: Panel, pairs: Sample | None = None) -> Backtest:
        """A learner's forecasts of these pairs, or else of the sample."""
        out_of_bag, pairs = backtester.learner.scores_out_of_bag, pairs or self.sample
        fitted = backtester.trained(panel, self.split) if out_of_bag else backtester
        backtest = fitted.run(panel, self.origins, self.refit, pairs, self.progress).backtest
        if out_of_bag or not self.chooses_refits:
            return backtest
        # A stale learner would flatter its rivals, combining, and whichever engine adapts fastest.
        final = backtester.as_of(panel, int(panel.end.max()), backtest.series, self.sample)
        if freshened(backtest, final, self.sample, self.progress) is None:
            return backtest
        return fitted.run(panel, self.origins, a_few_refits(self.origins), pairs, self.progress).backtest

    def calibrations(
        self, backtest: Backtest, specification: Specification, combine: bool, out_of_bag: bool = False
    ) -> list[Calibration]:
        """Each model's, fitted on what was known at the split and then carried on as by nightly updates."""
        earlier = self._fitted.setdefault(backtest, [])
        early = earlier[0].backtest if earlier else backtest.until(self.split)
        window = len(np.unique((early if out_of_bag else backtest).origin))
        fitted = calibrate(specification, self.target, combine, early, window, self.sample.seed, earlier)
        earlier += fitted
        kept = backtest.positions_in(early)
        return [each.updated(backtest, kept) for each in fitted]

    def scored(self, backtest: Backtest) -> Ints:
        return np.unique(backtest.origin[backtest.origin >= self.split])

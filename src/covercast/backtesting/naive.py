"""The forecast that any model has to beat: the last season again, or else the last value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covercast.core.arrays import Ints
from covercast.learners.prediction import Prediction, Predictions
from covercast.learners.protocol import Learner, Request
from covercast.panel.panel import Panel

# The history in which a season is looked for.
_SERIES, _SEASONS, _PERIODS = 500, 4, 200


@dataclass
class Naive(Learner):
    """Repeats the last `season` periods. A series that is younger than that repeats its last value."""

    season: int = 1

    needs_training = False
    is_batched = True

    @classmethod
    def suited_to(cls, panel: Panel, series: Ints, until: int) -> Self:
        """With the calendar's season if these series had shown it by a period.

        They have if values a season apart are more alike than those that are a half and a third of one apart,
        over a season and a half at least.
        """
        season, series = panel.keys.calendar.season, series[panel.keys.hashes[series].argsort()[:_SERIES]]
        last = np.minimum(panel.end[series], until)
        values = panel.knowledge.recent(series, last, max(_SEASONS * season, _PERIODS))
        lags = (season, max(season // 2, 1), max(season // 3, 1))
        changes = np.abs([values[:, season:] - values[:, season - lag : -lag] for lag in lags])
        whole, *parts = changes[:, ~np.isnan(changes[0])].sum(axis=1)
        is_long = (last - panel.launch[series]).max() + 1 >= 1.5 * season
        return cls(season if is_long and whole < np.mean(parts) else 1)

    def predict(self, request: Request) -> Predictions:
        recent = request.history.targets(self.season)
        point = recent[:, np.arange(request.horizon) % self.season]
        name = "seasonal naive" if self.season > 1 else "naive"
        return {name: Prediction(np.where(np.isnan(point), recent[:, -1:], point))}

"""Known-future features as regressors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Ints, Reals, from_past_mean
from covercast.core.frozen import Frozen
from covercast.panel.keys import Keys


@dataclass(frozen=True, eq=False)
class Encoding(Frozen):
    """Each of C columns as it is now, and then as it was just before, which is what makes the dip after a promotion.

    Attributes:
        feature: (C,) the feature behind each column.
        label: (C,) the rank of the category that it flags, or -1 for a number.
        is_logged: (C,) whether it is an amount, such as a price, whose changes count in proportion.
        spell: how many periods count as just before.
        slip: (C,) the distance from its mean past which a value is taken for a slip, and so for unknown.
        spread: (2C, 1) the usual deviation of each column, by which it is divided.
        reach: (2C, 1) the most that it may then be.
    """

    feature: Ints
    label: Ints
    is_logged: Bools
    spell: int
    slip: Reals
    spread: Reals
    reach: Reals

    @classmethod
    def fit(cls, keys: Keys, features: Reals, is_additive: bool) -> Self | None:
        """From (K, n, periods) features; None if none of them has moved."""
        labels = [range(tuning.MOST_LABELS) if name in keys.ranks else [-1] for name in keys.columns.dynamic]
        # The commonest category is what the others are measured against.
        feature, label = np.array([(at, each) for at, own in enumerate(labels) for each in own if each]).T
        lowest, highest = (end.reduce(features, axis=(1, 2))[feature] for end in (np.fmin, np.fmax))
        if not (kept := (highest > lowest) & ((label < 0) | (label <= highest))).any():
            return None
        feature, label, lowest, highest = (each[kept] for each in (feature, label, lowest, highest))
        # An amount stays one despite the odd zero.
        n_others, n_positive = ((test(features, 0)).sum(axis=(1, 2))[feature] for test in (np.less_equal, np.greater))
        is_logged = (label < 0) & (n_others <= tuning.LUMP_SHARE * n_positive) & (not is_additive)
        is_flag = [not ((features[at] > lowest[k]) & (features[at] < highest[k])).any() for k, at in enumerate(feature)]
        is_logged &= ~np.array(is_flag) | (lowest > 0)
        ones, spell = np.ones((2 * len(feature), 1)), keys.calendar.periods_in(tuning.DIP_DAYS)
        plain = cls(feature, label, is_logged, spell, np.full(len(feature), np.inf), ones, np.inf * ones)
        slips = [np.inf if label[at] > 0 or is_flag[at] else plain._slip(features, at) for at in range(len(feature))]
        plain = replace(plain, slip=np.array(slips))
        columns = plain.columns(features, features.shape[2])
        spread = columns.std(axis=(0, 2), dtype=float)[:, None]
        # What is left of a feature that only differs between series is rounding.
        size = np.tile(np.where(is_logged | (label > 0), 1, np.maximum(highest, -lowest)), 2)[:, None]
        spread = np.where(spread > 1e-9 * size, spread, np.inf)
        reach = tuning.FEATURE_REACH[is_additive] * np.abs(columns).max(axis=(0, 2))[:, None] / spread
        return replace(plain, spread=spread, reach=reach)

    def columns(self, features: Reals, n_past: int) -> Reals:
        """(n, 2C, periods) from (K, n, periods) features, less their means over the first periods. Unknown is zero."""
        columns: Reals = np.empty((features.shape[1], 2, len(self.feature), features.shape[2]), np.float32)
        for at in range(len(self.feature)):
            values = self._numbers(features, at)
            if (slipped := np.abs(departures := from_past_mean(values, n_past)) > self.slip[at]).any():
                departures = from_past_mean(np.where(slipped, np.nan, values), n_past)
            columns[:, 0, at] = departures
        so_far = np.pad(columns[:, 0], ((0, 0), (0, 0), (self.spell + 1, 0))).cumsum(axis=2)
        columns[:, 1] = (so_far[..., self.spell : -1] - so_far[..., : -self.spell - 1]) / self.spell
        columns = columns.reshape(len(columns), len(self.spread), -1)
        columns /= self.spread.astype(np.float32)
        reach = self.reach.astype(np.float32)
        return columns.clip(-reach, reach, out=columns)

    def slips(self, features: Reals, n_past: int) -> Bools:
        """(K, n, periods) the values that are not believed."""
        found = np.zeros(features.shape, bool)
        for at, feature in enumerate(self.feature):
            found[feature] |= np.abs(from_past_mean(self._numbers(features, at), n_past)) > self.slip[at]
            found[feature] |= self.is_logged[at] & (features[feature] <= 0)
        return found

    def _numbers(self, features: Reals, at: int) -> Reals:
        values = features[self.feature[at]]
        if self.is_logged[at]:
            return np.log(np.where(values > 0, values, np.nan))
        return np.where(np.isnan(values), np.nan, values == self.label[at]) if self.label[at] > 0 else values

    def _slip(self, features: Reals, at: int) -> float:
        """The history may hold slips too, so its largest moves are left out."""
        values = self._numbers(features, at)
        sizes = np.abs(from_past_mean(values, values.shape[1])).ravel()
        rank = min(2 + int(tuning.SLIP_SHARE * np.sum(np.abs(np.diff(values)) > 0)), len(sizes))
        usual = float(np.partition(sizes, -rank)[-rank])
        if self.is_logged[at]:
            return max(tuning.FEATURE_REACH[False] * usual, float(np.log(tuning.SLIP_FACTOR)))
        return tuning.SLIP_MOVES * usual

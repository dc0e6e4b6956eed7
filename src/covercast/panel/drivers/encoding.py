"""Known-future features as regressors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast import tuning
from covercast.core.arrays import Bools, Ints, Reals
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
        spread: (2C, 1) the usual deviation of each column, by which it is divided.
        reach: (2C, 1) the most that it may then be, so that a mistyped price is not believed.
    """

    feature: Ints
    label: Ints
    is_logged: Bools
    spell: int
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
        is_logged = (label < 0) & (lowest > 0) & (not is_additive)
        ones, spell = np.ones((2 * kept.sum(), 1)), keys.calendar.periods_in(tuning.DIP_DAYS)
        plain = cls(feature[kept], label[kept], is_logged[kept], spell, ones, np.inf * ones)
        columns = plain.columns(features, features.shape[2])
        spread = columns.std(axis=(0, 2), dtype=float)[:, None]
        # What is left of a feature that only differs between series is rounding.
        size = np.tile(np.where(is_logged | (label > 0), 1, np.maximum(highest, -lowest))[kept], 2)[:, None]
        spread = np.where(spread > 1e-9 * size, spread, np.inf)
        reach = tuning.FEATURE_REACH[is_additive] * np.abs(columns).max(axis=(0, 2))[:, None] / spread
        return replace(plain, spread=spread, reach=reach)

    def columns(self, features: Reals, n_past: int) -> Reals:
        """(n, 2C, periods) from (K, n, periods) features, less their means over the first periods. Unknown is zero."""
        columns: Reals = np.empty((features.shape[1], 2, len(self.feature), features.shape[2]), np.float32)
        for at, (feature, label) in enumerate(zip(self.feature, self.label, strict=True)):
            values = features[feature]
            if self.is_logged[at]:
                values = np.log(np.where(values > 0, values, np.nan))
            elif label > 0:
                values = np.where(np.isnan(values), np.nan, values == label)
            known = np.isfinite(values)
            count = known[:, :n_past].sum(axis=1, keepdims=True)
            usual = values[:, :n_past].sum(axis=1, keepdims=True, where=known[:, :n_past]) / np.maximum(count, 1)
            columns[:, 0, at] = np.where(known & (count > 0), values - usual, 0)
        so_far = np.pad(columns[:, 0], ((0, 0), (0, 0), (self.spell + 1, 0))).cumsum(axis=2)
        columns[:, 1] = (so_far[..., self.spell : -1] - so_far[..., : -self.spell - 1]) / self.spell
        columns = columns.reshape(len(columns), len(self.spread), -1)
        columns /= self.spread.astype(np.float32)
        reach = self.reach.astype(np.float32)
        return columns.clip(-reach, reach, out=columns)

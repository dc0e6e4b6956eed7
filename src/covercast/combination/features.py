"""Unit-free features of each forecast, all known at its origin."""

from dataclasses import dataclass, replace

import numpy as np

from covercast import tuning
from covercast.backtesting.cases import Cases
from covercast.backtesting.volatility import dormant_volatility
from covercast.combination.baselines import (
    LONG,
    LONGEST,
    MEDIUM,
    SHORT,
    SHORTEST,
    Baselines,
    make_baselines,
    seasonal_changes,
    without_cycle,
)
from covercast.combination.effects import Effects
from covercast.combination.seasons import find_cycle, shared_profile
from covercast.combination.window import Singles, Window, fading_sums, slot_sums
from covercast.core.arrays import Floats, fading


@dataclass(frozen=True)
class CellFeatures:
    """What is known of each (pair, step) cell. Cells that were not forecast hold some NaN.

    Attributes:
        features: (D, P, H) unit-free features.
        candidates: (B, P, H) forecasts as `(forecast - centre) / unit`.
        centre: (P, H) the mean of the baselines, in the target's units.
        unit: (P, H) a rough, positive size of the error, in the target's units.
        noise: (P, H) the part of that which is not the baselines' disagreement.
        effect: (P, H) the factor by which known-future features move the baselines.
    """

    features: Singles
    candidates: Singles
    centre: Floats
    unit: Floats
    noise: Floats
    effect: Singles

    def with_learner(
        self, point: Floats, widening: Floats | float = 1.0, members: Floats | None = None
    ) -> CellFeatures:
        """With a learner's forecasts as the first candidate and their distance from the baselines as features.

        Where they are a mean, the `members`, each so far from it, are the next candidates.
        """
        distance = ((point - self.centre) / self.noise).astype(np.float32)
        features = [np.arcsinh(distance), _log(np.abs(distance) + np.float32(tuning.DISTANCE_OFFSET))]
        members = np.zeros((0, *point.shape)) if members is None else members
        features += list(np.arcsinh(members / self.noise).astype(np.float32))
        learners = (np.array([point, *(point + members)]) - self.centre) / self.unit
        candidates = np.concatenate([learners, self.candidates], dtype=np.float32)
        return replace(
            self,
            features=np.concatenate([self.features, features]),
            candidates=(candidates / widening).astype(np.float32),
            unit=self.unit * widening,
        )


def _log(values: Singles) -> Singles:
    return np.log(np.maximum(values, 0) + tuning.LOG_OFFSET)


def _track_record(window: Window, baselines: Baselines, cycle: int, horizon: int) -> tuple[Singles, list[Singles]]:
    """The (P, 1) usual one-step error inside the window, and other errors as log ratios to it."""
    values, seen = window.values, window.seen
    length = values.shape[1]
    factors = baselines.factors[:, :length]
    weights = fading(length, tuning.ERROR_HALF_LIVES[length > tuning.LONG_WINDOW])

    def errors(memory: int, lag: int) -> tuple[Singles, Singles]:
        half_life = float(baselines.half_lives[memory])
        mass = fading_sums(factors * seen, half_life)[:, :-lag]
        level = fading_sums(values, half_life)[:, :-lag] / mass
        known = seen[:, lag:] * (mass > 1e-6)
        return np.abs(values[:, lag:] - level * factors[:, lag:]) * known, known

    def averages(sizes: Singles, known: Singles) -> Singles:
        # A few errors say little, so they are pulled towards the volatility.
        recent = weights[length - sizes.shape[1] :]
        prior = tuning.ERROR_PRIOR / (1 + known.sum(axis=1, keepdims=True) / tuning.ERROR_PRIOR_FADE) ** 2
        return ((sizes @ recent + prior) / (known @ recent + prior)).astype(np.float32, copy=False)

    one_step, known = errors(MEDIUM, 1)
    short, middle, usual = averages(one_step, known).T[:, :, None]
    changes, both = seasonal_changes(window, cycle)
    far = min(max(horizon // 2, 2), int(length * tuning.FAR_LAG_SHARE))
    others = [errors(SHORTEST, 1), errors(LONGEST, 1), errors(SHORT, far), errors(LONG, far)]
    others.append((np.abs(np.diff(changes, axis=1)), both[:, 1:]))
    by_slot = (slot_sums(one_step, cycle, tuning.ERROR_SEASON) + usual) / (
        slot_sums(known, cycle, tuning.ERROR_SEASON) + 1
    )
    sizes = [
        short,
        middle,
        np.sqrt(averages(one_step**2, known)[:, 2:]),
        *np.hsplit(averages(np.abs(changes), both)[:, 1:], 2),
        *(averages(*other)[:, 2:] for other in others),
        by_slot[:, np.arange(horizon) % cycle],
    ]
    return usual, [_log(size) - _log(usual) for size in sizes]


@dataclass(frozen=True)
class Featurizer:
    """The little that features need to know of the whole panel.

    Attributes:
        dormant: the volatility of a series that has only ever been zero.
        typical: the panel's median volatility.
        cycle: the seasonal period: the calendar's, or one found in the data.
        profile: (cycle,) the panel's seasonal factor of each period, modulo the cycle.
        effects: the prior for the effects of known-future features.
    """

    dormant: float
    typical: float
    cycle: int
    profile: Singles
    effects: Effects

    @classmethod
    def fit(cls, cases: Cases) -> Featurizer:
        """Learn it from the cases' histories."""
        dormant = dormant_volatility(cases)
        window = Window.of(cases, dormant)
        cycle = cases.season if cases.season > 1 else find_cycle(window)
        effects = Effects.fit(cases, window)
        expected = without_cycle(window, effects.apply(cases, window)[0], cycle)
        profile = shared_profile(window.values, expected, cases.origin, cycle)
        return cls(dormant, float(np.median(window.unit)), cycle, profile, effects)

    def describe(self, cases: Cases) -> CellFeatures:
        """The features, baseline forecasts and unit of every cell, which owe nothing to the learner."""
        length, horizon = cases.history.shape[1], cases.point.shape[1]
        steps, periods = np.arange(1, horizon + 1, dtype=np.float32), cases.periods.astype(np.float32)

        def so_far(single: Singles) -> Singles:
            return cases.accumulate(single) / periods if cases.is_total else single

        window, driven = Window.of(cases, self.dormant), cases.driven
        shift = np.zeros(horizon) if driven is None else driven.shift[:, length:]
        effect, known_future = self.effects.apply(cases, window)
        shared = self.profile[(cases.origin[:, None] + 1 + np.arange(-length, horizon)) % self.cycle]
        baselines = make_baselines(window, effect, shared, self.cycle)
        usual, record = _track_record(window, baselines, self.cycle, horizon)
        if driven is not None:
            usual = np.divide(usual, 1 - tuning.LEVERAGE_SHARE * driven.leverage, dtype=np.float32)
        forecasts, blank = baselines.forecasts, ~window.seen.any(axis=1)
        forecasts[:, blank] = window.to_units(cases.step_point - shift)[blank]
        forecasts = so_far(np.maximum(forecasts, window.to_units(cases.minimum - shift)))

        centre = forecasts.mean(axis=0)
        forecasts -= centre
        disagreement = np.abs(forecasts).mean(axis=0)
        noise = usual + tuning.LEAST_NOISE + (tuning.COUNT_NOISE * cases.discrete / window.unit).astype(np.float32)
        noise = noise * periods**-tuning.TOTAL_NOISE_POWER
        unit = noise + disagreement * tuning.DISAGREEMENT_SHARE
        level = baselines.levels[:, LONG, None]
        columns = [
            *record,
            np.log1p(window.seen.sum(axis=1, keepdims=True).clip(max=tuning.MOST_AGE)),
            *np.arcsinh((np.delete(baselines.levels, LONG, axis=1) - level) / (usual + tuning.LEAST_NOISE)).T[
                :, :, None
            ],
            _log(usual),
            _log(level),
            np.log(window.unit / self.typical),
            baselines.seasonality[:, None],
            np.log(steps),
            steps / horizon,
            _log(so_far(baselines.factors[:, length:])),
            np.log(so_far(effect[:, length:]) + tuning.EFFECT_OFFSET),
            *so_far(known_future[:, :, length:].clip(-tuning.MOST_DEVIATIONS, tuning.MOST_DEVIATIONS)),
            _log(centre / noise),
            _log(disagreement / noise),
            # The backtest's earlier forecasts had less to learn their drivers from, and err more for it.
            *([] if driven is None else [np.log(driven.n_seen)]),
        ]
        features = np.stack(np.broadcast_arrays(*columns), dtype=np.float32)
        return CellFeatures(
            features,
            forecasts / unit,
            (window.zero + window.unit * centre) * periods + cases.accumulate(shift),
            window.unit * unit * periods,
            window.unit * noise * periods,
            so_far(effect[:, length:]),
        )

"""Online trackers that move a bound in or out as its outcomes arrive.

Each works on many states at once, indexed by (slot, tail). A tail is one end of one level's interval, with a target
miss rate `alpha`. A slot is one step of one pool or series. Outcomes that fall due together in a slot count
as one, by their mean. Scores are oriented so that larger is further outside.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.intervals import interpolation_weights
from covercast.core.pools import ScorePools
from covercast.core.ranks import TOLERANCE

State = dict[str, Floats]
Average = Callable[[Floats | Bools], Floats]


class Tracker(Protocol):
    def initial(self, delay: Ints, alpha: Floats) -> State:
        """The starting state of slots whose outcomes come `delay` periods late."""

    def issue(self, state: State, alpha: Floats) -> Floats:
        """(slots, tails, notes): how far out to move each bound, then what `observe` will need."""

    def evidence(self, pools: ScorePools, pool: Ints, scores: Floats, side: int, alpha: float) -> Floats:
        """(outcomes, facts) about signed scores, against the pools that their bounds came from."""

    def observe(self, state: State, alpha: Floats, issued: Floats, evidence: Floats, average: Average) -> State:
        """The state after outcomes; `average` turns a value an outcome into a value a slot."""

    def bound(self, pools: ScorePools, pool: Ints, p: Floats, side: int, knots: Floats, moves: Floats) -> Floats:
        """(pools, p) bounds on one side, given the signed `moves` issued at the probabilities `knots`."""


# Step sizes, in log-odds for each multiple of the target miss rate.
_EXPERT_STEPS = 0.0025 * 2.0 ** np.arange(8)
_REGRET_WINDOW = 100


@dataclass(frozen=True)
class LevelTracker:
    """Adaptive conformal inference: it tracks the miss rate at which to take the quantile.

    With `gamma` this is `a += gamma * (alpha - missed)` (Gibbs and Candes, 2021). Without, experts with
    different step sizes are weighted by their pinball loss (DtACI; Gibbs and Candes, 2024). They step in
    log-odds, so that one shock to a whole panel does not push the rate through zero. Nothing is clipped.
    """

    gamma: float | None = None

    def initial(self, delay: Ints, alpha: Floats) -> State:
        n_experts = len(_EXPERT_STEPS) if self.gamma is None else 1
        start = logit(alpha) if self.gamma is None else alpha
        position = np.zeros((len(delay), 1, n_experts)) + start[:, None]
        # Feedback that comes late overshoots, so long steps move more gently.
        step = _EXPERT_STEPS / alpha[:, None] / np.sqrt(delay)[:, None, None]
        return {
            "position": position,
            "weight": np.full(position.shape, 1 / n_experts),
            "step": step if self.gamma is None else np.full(position.shape, self.gamma),
        }

    def issue(self, state: State, alpha: Floats) -> Floats:
        rates = expit(state["position"]) if self.gamma is None else state["position"]
        return np.concatenate([alpha[:, None] - (state["weight"] * rates).sum(axis=-1, keepdims=True), rates], -1)

    def evidence(self, pools: ScorePools, pool: Ints, scores: Floats, side: int, alpha: float) -> Floats:
        return pools.p_values(pool, scores)[side > 0][:, None]

    def observe(self, state: State, alpha: Floats, issued: Floats, evidence: Floats, average: Average) -> State:
        room, alpha = evidence - issued[..., 1:], alpha[:, None]
        position = state["position"] + state["step"] * (alpha - average(room <= TOLERANCE))
        if self.gamma is not None:
            return {**state, "position": position}
        n_experts = position.shape[-1]
        rate = np.sqrt(3 * (np.log(n_experts * _REGRET_WINDOW) + 2) / _REGRET_WINDOW) / (alpha * (1 - alpha))
        loss = average(alpha * room - np.minimum(room, 0))
        weight = state["weight"] * np.exp(-rate * (loss - loss.min(axis=-1, keepdims=True)))
        mixing = 1 / (2 * _REGRET_WINDOW)
        weight = (1 - mixing) * weight / weight.sum(axis=-1, keepdims=True) + mixing / n_experts
        return {**state, "position": position, "weight": weight}

    def bound(self, pools: ScorePools, pool: Ints, p: Floats, side: int, knots: Floats, moves: Floats) -> Floats:
        weights = interpolation_weights(p, np.concatenate([[0.0], knots, [1.0]]))[:, 1:-1]
        return pools.bound(pool[:, None], p + moves @ weights.T, side)


# The saturation constant for about 5,000 outcomes at a tolerance of 1%.
_SATURATION = 0.5619
# The integrator starts as if this many outcomes had been on target, so that the first few cannot swing it.
_BURN_IN = 100
_BIAS_MEMORY = 100
# Longer delays than this make the full learning rate oscillate.
_STABLE_DELAY = 3
_HUGE = 1e300


@dataclass(frozen=True)
class ThresholdTracker:
    """Conformal PID control (Angelopoulos, Candes and Tibshirani, 2023) of an offset to the pool's quantile.

    The offset is a quantile tracker, plus a saturating integrator, plus the recent mean error (AcMCP; Wang
    and Hyndman, 2024). Gains are shares of the pool's range, so none depends on the target's units.
    """

    learning_rate: float
    integrator_gain: float
    bias: bool

    def initial(self, delay: Ints, alpha: Floats) -> State:
        zero = np.zeros((len(delay), len(alpha)))
        rate = zero + self.learning_rate / np.maximum(1, delay / _STABLE_DELAY)[:, None]
        return {
            "rate": rate,
            **{name: zero.copy() for name in ("offset", "surplus", "count", "range", "bias")},
        }

    def issue(self, state: State, alpha: Floats) -> Floats:
        count = state["count"] + _BURN_IN
        angle = state["surplus"] * np.log(count) / (count * _SATURATION)
        integral = self.integrator_gain * state["range"] * np.tan(angle)
        if self.integrator_gain:
            integral = np.where(np.abs(angle) < np.pi / 2, integral, np.sign(angle) * _HUGE)
        return (state["offset"] + integral + self.bias * state["bias"])[..., None]

    def evidence(self, pools: ScorePools, pool: Ints, scores: Floats, side: int, alpha: float) -> Floats:
        low, middle, high = (pools.finite_quantile(pool, q) for q in (0.025, 0.5, 0.975))
        beyond = side * (scores - pools.bound(pool, 1 - alpha if side > 0 else alpha, side))
        # One and a half central 95% intervals is the range of 500 normal scores, without their outliers.
        spread = np.where(high > low, 1.5 * (high - low), np.abs(scores - middle))
        reach = np.minimum(high - middle, middle - low)
        return np.column_stack([beyond, spread, side * np.clip(scores - middle, -reach, reach)])

    def observe(self, state: State, alpha: Floats, issued: Floats, evidence: Floats, average: Average) -> State:
        surplus = average(evidence[..., 0] > issued[..., 0]) - alpha
        spread = average(evidence[..., 1])
        return {
            "rate": state["rate"],
            "offset": state["offset"] + state["rate"] * spread * surplus,
            "surplus": state["surplus"] + surplus,
            "count": state["count"] + 1,
            "range": spread,
            "bias": state["bias"] + (average(evidence[..., 2]) - state["bias"]) / _BIAS_MEMORY,
        }

    def bound(self, pools: ScorePools, pool: Ints, p: Floats, side: int, knots: Floats, moves: Floats) -> Floats:
        moved = pools.bound(pool[:, None], p, side) + moves @ interpolation_weights(p, knots).T
        return np.where(np.abs(moved) < np.sqrt(_HUGE), moved, np.copysign(np.inf, moved))

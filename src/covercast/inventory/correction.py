"""Calibrate the decision: weigh shortages so that the policy, played over the backtest, does what was asked."""

import numpy as np
from scipy.interpolate import CubicSpline

from covercast import tuning
from covercast.core.arrays import Floats
from covercast.inventory.policy import Aim, Policy
from covercast.inventory.prospects import Prospects
from covercast.inventory.rehearsal import Rehearsal

# Targets that agree to this many decimals are met together.
_TARGET_DECIMALS = 3
# In logs, the furthest that the search for a target moves at once, and in all.
_LONGEST_STEP, _FURTHEST = 2.0, 7.0


def correction(prospects: Prospects, policy: Policy) -> Floats:
    """For each item, the factor on its cost of a shortage."""
    live, costs = ~prospects.is_over, policy.costs
    if not live.any():
        return np.ones(len(policy))
    group = np.full(len(policy), -1)
    group[live] = np.unique(costs.target[live].round(_TARGET_DECIMALS), return_inverse=True)[1]
    rehearsal = Rehearsal.of(prospects, policy, group)
    if costs.aim is Aim.COST:
        return np.full(len(policy), _cheapest(rehearsal))
    allowed = 1 - np.bincount(group[live], costs.target[live]) / np.bincount(group[live])
    return _on_target(rehearsal, costs.aim, allowed)[group]


def _cheapest(rehearsal: Rehearsal) -> float:
    tried = np.log(tuning.COST_FACTORS)
    costs = np.array([rehearsal.play(np.exp([each])).cost[0] for each in tried])
    if np.ptp(costs) <= 1e-9 * costs.max():
        return 1.0
    between = np.linspace(tried[0], tried[-1], 201)
    return float(np.exp(between[CubicSpline(tried, costs, bc_type="natural")(between).argmin()]))


def _on_target(rehearsal: Rehearsal, aim: Aim, allowed: Floats) -> Floats:
    """By false position between logs. Where whole units step over a target, it ends on the side that meets it."""
    at, done = np.zeros(len(allowed)), np.zeros(len(allowed), bool)
    # The nearest factors known to miss too much and too little, and by how much.
    ends, errors = np.array([at - np.inf, at + np.inf]), np.zeros((2, len(allowed)))
    for _ in range(tuning.TARGET_PLAYS):
        tally = rehearsal.play(np.exp(at))
        missed, asked = (tally.short, tally.demand) if aim is Aim.FILL_RATE else (tally.cycles_short, tally.cycles)
        rate = np.divide(missed, asked, out=allowed.copy(), where=asked > 0)
        error = np.log(np.maximum(rate / allowed, np.exp(-_LONGEST_STEP)))
        done |= np.abs(error) < tuning.TARGET_TOLERANCE
        if done.all():
            break
        side = (error < 0).astype(np.int64), np.arange(len(at))
        ends[side], errors[side] = at, error
        is_held = np.isfinite(ends).all(axis=0)
        low, high = np.where(is_held, ends, 0)
        share = np.divide(errors[0], errors[0] - errors[1], out=0 * at, where=is_held).clip(0.1, 0.9)
        onward = at + np.sign(error) * np.clip(1.5 * np.abs(error), 0.1, _LONGEST_STEP)
        at = np.where(done, at, np.where(is_held, low + share * (high - low), onward.clip(-_FURTHEST, _FURTHEST)))
    return np.exp(np.where(done | np.isinf(ends[1]), at, ends[1]))

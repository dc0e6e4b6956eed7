"""The forecasts that a policy is played over, with the demand that followed each and how much it counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covercast import tuning
from covercast.calibration.cells import Cells
from covercast.core.arrays import Bools, Floats, Ints, offsets_of, ranges, run_index
from covercast.forecast.scenarios import PATH_WEIGHTS, Paths
from covercast.inventory.policy import Aim, Policy
from covercast.inventory.prospects import Prospects


@dataclass(frozen=True)
class PastReviews:
    """The backtest's latest forecasts. Where it has few, today's make up the number, with demand drawn from them.

    Attributes:
        row: the item of each.
        age: how many reviews ago it was made; 0 for today's.
        demand: (reviews, steps) the running totals that followed.
    """

    row: Ints
    age: Ints
    is_drawn: Bools
    forecast: Paths
    demand: Floats
    weight: Floats

    @classmethod
    def of(cls, prospects: Prospects, policy: Policy, group: Ints, run: int) -> Self:
        """A multiple of `run` for each group. `group` numbers each item's from 0, or is -1 to leave it out."""
        n_groups, budget = int(group.max()) + 1, tuning.PLAYED_VALUES // (prospects.n_steps * tuning.N_PATHS)
        fewest, most = (max(min(each, budget) // n_groups // run, 4) * run for each in tuning.PLAYED_REVIEWS)
        pair, row, age = _latest(prospects, policy, group, most)
        counts = np.bincount(group[row], minlength=n_groups)
        drawn = _spread_over(prospects, group, -(-np.maximum(counts, fewest) // run) * run - counts)

        today, backtest = prospects.paths(drawn, policy), prospects.calibration.backtest
        chance = (np.random.default_rng(0).permutation(len(drawn)) + 0.5) / len(drawn)
        path = np.searchsorted(np.cumsum(PATH_WEIGHTS)[:-1], chance)
        weight = _recency(policy, group, row, age) * _likeness(prospects, group, pair)
        return cls(
            np.append(row, drawn),
            np.append(age, 0 * drawn),
            np.arange(len(pair) + len(drawn)) >= len(pair),
            Paths.joined([_paths_of(prospects, pair, policy.cover[row]), today]),
            np.vstack([backtest.actual[pair, : today.n_steps], today.totals[1:, np.arange(len(drawn)), path].T]),
            np.append(weight, np.full(len(drawn), tuning.DRAWN_WEIGHT)),
        )


def _latest(prospects: Prospects, policy: Policy, group: Ints, most: int) -> tuple[Ints, Ints, Ints]:
    """The pairs, rows and ages of forecasts with known outcomes, by group and from the newest back.

    An item has at most one for each of its reviews: the nearest before it.
    """
    backtest, scores = prospects.calibration.backtest, prospects.calibration.scores[0][:, : prospects.n_steps]
    row = prospects.items.row_of(backtest.series)
    pair = np.flatnonzero(np.isfinite(scores).all(axis=1) & (row >= 0) & (group[row] >= 0))[::-1]
    row = row[pair]
    age = (prospects.items.origin[row] - backtest.origin[pair]) // policy.review[row]
    kept = np.sort(np.unique(age * len(group) + row, return_index=True)[1])
    kept = kept[np.argsort(group[row[kept]], kind="stable")]
    counts = np.bincount(group[row[kept]])
    kept = kept[ranges(0 * counts, counts) < most]
    return pair[kept], row[kept], age[kept]


def _recency(policy: Policy, group: Ints, row: Ints, age: Ints) -> Floats:
    """Fading weights, which keep the correction on track as sales come in. Rare misses take a longer memory."""
    counts = np.bincount(group[row])[group[row]]
    newest = np.searchsorted(group[row], group[row])
    enough = age[newest + np.minimum(counts, tuning.REVIEWS_IN_MEMORY) - 1] - age[newest] + 1
    aimed = tuning.MISSES_IN_MEMORY / (1 - policy.costs.target[row])
    half_life = np.maximum(tuning.COST_MEMORY if policy.costs.aim is Aim.COST else aimed, enough)
    return 0.5 ** ((age - age[newest]).clip(0) / half_life)


def _likeness(prospects: Prospects, group: Ints, pair: Ints) -> Floats:
    """First sales take any policy by surprise, so they count only as far as items still wait for theirs."""
    backtest, items = prospects.calibration.backtest, prospects.items
    panel, asked = backtest.panel, ((backtest.series[pair], backtest.origin[pair]), (items.series, items.origin))
    then, now = (panel.count(panel.nonzero, *each) < tuning.PERSISTENCE for each in asked)
    return np.where(then, min(now[group >= 0].mean() * len(then) / max(int(then.sum()), 1), 1.0), 1.0)


def _spread_over(prospects: Prospects, group: Ints, wanted: Ints) -> Ints:
    """So many rows of each group, spread evenly over its sizes."""
    hashes = prospects.items.keys.hashes[prospects.items.series]
    rising = np.lexsort((hashes, prospects.size, group))[np.count_nonzero(group < 0) :]
    counts, of = np.bincount(group[rising]), run_index(wanted)
    place = (ranges(0 * wanted, wanted) + 0.5) / wanted[of] * counts[of]
    return rising[offsets_of(counts)[of] + place.astype(np.int64)]


def _paths_of(prospects: Prospects, pair: Ints, anchor: Ints) -> Paths:
    calibration = prospects.calibration
    located = calibration.held_out.take(pair)
    at, step = np.divmod(np.arange(len(pair) * prospects.n_steps), prospects.n_steps)
    distribution = calibration.distribution(Cells(calibration.backtest.take(pair), located, at, step))
    closed = calibration.backtest.closed[pair, : prospects.n_steps]
    return replace(prospects.scenarios, distribution=distribution, closed=closed).paths(np.arange(len(pair)), anchor)

"""Summaries of intervals, of prediction sets, and of the decisions that sets imply."""

from typing import Any

import numpy as np

from covercast.core.arrays import Bools, Floats, Ints
from covercast.core.metrics import interval_scores

DECISION_METRICS = ("balanced_accuracy", "matthews", "informedness")


def interval_metrics(bounds: Floats, y: Floats, level: float) -> dict[str, float]:
    """The means of `interval_scores`, and the width as a share of the target's interquartile range."""
    means = {name: float(each.mean()) for name, each in interval_scores(y, bounds[:, 0], bounds[:, 1], level).items()}
    spread = float(np.subtract(*np.percentile(y, [75, 25])))
    return {
        "coverage": means["coverage"],
        "below": means["miss_below"],
        "above": means["miss_above"],
        "width": means["width"],
        "relative_width": means["width"] / spread if spread else np.nan,
        "interval_score": means["interval_score"],
        "n": len(y),
    }


def set_metrics(sets: Bools, truth: Ints, classes: list[Any]) -> dict[str, Any]:
    """Coverage and set sizes. `truth` holds column numbers, with `len(classes)` for an unknown label."""
    known = truth < len(classes)
    covered = known & sets[np.arange(len(truth)), np.where(known, truth, 0)]
    sizes = sets.sum(axis=1)
    hits, totals = (np.bincount(truth, weight, len(classes) + 1)[:-1] for weight in (covered, None))
    return {
        "coverage": float(covered.mean()),
        "coverage_by_class": {
            name: float(hit / total) for name, hit, total in zip(classes, hits, totals, strict=True) if total
        },
        "mean_size": float(sizes.mean()),
        "size_shares": {size: float(n / len(sizes)) for size, n in enumerate(np.bincount(sizes)) if n},
        "empty_rate": float(np.mean(sizes == 0)),
        "singleton_rate": float(np.mean(sizes == 1)),
        "n": len(truth),
    }


def decisions(sets: Bools, undecided: int) -> Ints:
    """The column of each set's only label, or `undecided`."""
    return np.where(sets.sum(axis=1) == 1, sets.argmax(axis=1), undecided)


def decision_metrics(decided: Ints, truth: Ints) -> dict[str, float]:
    """Balanced accuracy, Matthews correlation and bookmaker informedness; -1 abstains and is never right.

    Informedness is recall less the false positive rate, averaged over the classes present.
    """
    n, size = len(truth), int(max(decided.max(), truth.max())) + 2
    actual, called = (np.bincount(codes + 1, minlength=size).astype(float) for codes in (truth, decided))
    right = np.bincount(truth + 1, decided == truth, size)
    present = actual > 0
    recall = right[present] / actual[present]
    false_alarms = (called - right)[present] / np.maximum(n - actual[present], 1)
    norm = np.sqrt((n**2 - called @ called) * (n**2 - actual @ actual))
    matthews = (n * right.sum() - called @ actual) / norm if norm else 0.0
    values = recall.mean(), matthews, (recall - false_alarms).mean()
    return dict(zip(DECISION_METRICS, map(float, values), strict=True))

"""Time covercast.tabular beside MAPIE and crepes, and check that the answers agree.

    OMP_NUM_THREADS=1 python benchmarks/tabular.py

Times are CPU seconds, the best of `--repeats`. Memory is the peak that tracemalloc sees in another run.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import crepes
import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut

from covercast.tabular import ConformalClassifier, ConformalPredictiveSystem, ConformalRegressor

# The job, our call, the peer's call, and how to describe the difference between their answers.
Case = tuple[str, Callable[[], Any], Callable[[], Any], Callable[[Any, Any], str]]


def largest_difference(ours: Any, theirs: Any) -> str:
    return f"differ by at most {np.abs(ours - theirs).max():.1e}"


def regression_data(n: int, seed: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 5))
    return X, X @ np.arange(5) + (0.1 + X[:, 0]) * rng.normal(size=n)


def distribution_cases(n_scores: int, n_new: int) -> Iterator[Case]:
    (X, y), (X_new, y_new) = regression_data(n_scores, 0), regression_data(n_new, 1)
    old, new = (np.column_stack([rows @ np.arange(5), 0.1 + rows[:, 0]]) for rows in (X, X_new))
    ours = ConformalPredictiveSystem("precomputed").calibrate(old, y)
    theirs = crepes.ConformalPredictiveSystem().fit(y - old[:, 0], old[:, 1])
    point, scale = new.T.copy()
    size = f"{n_scores:,} scores, {n_new:,} rows"
    yield (
        f"4 quantiles, {size} (crepes)",
        lambda: ours.predict_distribution(new).ppf([0.05, 0.25, 0.75, 0.95]),
        lambda: theirs.predict_percentiles(point, scale, None, [5, 25], [75, 95]),
        largest_difference,
    )
    yield (
        f"CDF, {size} (crepes)",
        lambda: ours.predict_distribution(new).cdf(y_new),
        lambda: theirs.predict_p(point, y_new, scale, smoothing=False),
        largest_difference,
    )


def plus_case(name: str, cv: Any, n_scores: int, n_new: int) -> Case:
    (X, y), (X_new, _) = regression_data(n_scores, 0), regression_data(n_new, 1)
    ours = ConformalRegressor(LinearRegression(), cv=cv).fit(X, y)
    theirs = CrossConformalRegressor(LinearRegression(), 0.9, cv=cv).fit_conformalize(X, y)
    return (
        f"{name}, {n_scores:,} scores, {n_new:,} rows (MAPIE)",
        lambda: ours.predict_interval(X_new, 90),
        lambda: theirs.predict_interval(X_new, aggregate_point_predictions=None)[1][..., 0],
        largest_difference,
    )


def aps_case(n_classes: int, n_scores: int, n_new: int) -> Case:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000 + n_scores + n_new, 10))
    y = (X @ rng.normal(size=(10, n_classes)) + rng.gumbel(size=(len(X), n_classes))).argmax(axis=1)
    # Every class must reach the training rows.
    y[:n_classes] = np.arange(n_classes)
    train, held, new = np.split(np.arange(len(X)), [5000, 5000 + n_scores])
    model, X_new = LogisticRegression(max_iter=300).fit(X[train], y[train]), X[new]
    ours = ConformalClassifier(model, method="aps").calibrate(X[held], y[held])
    theirs = SplitConformalClassifier(model, 0.9, "aps", random_state=0).conformalize(X[held], y[held])

    def describe(*answers: Any) -> str:
        return " against ".join(
            f"{sets[np.arange(n_new), y[new]].mean():.1%} at size {sets.sum(axis=1).mean():.2f}" for sets in answers
        )

    return (
        f"APS, {n_classes} classes, {n_scores:,} scores, {n_new:,} rows (MAPIE)",
        lambda: ours.predict_set(X_new, 90),
        lambda: theirs.predict_set(X_new)[1][..., 0],
        describe,
    )


def measure(call: Callable[[], Any], repeats: int) -> tuple[Any, float, float]:
    """The answer, the CPU seconds and the peak megabytes."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    answer = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return answer, min(seconds), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    cases = [
        *distribution_cases(10_000, 50_000),
        # MAPIE holds rows times scores in memory, several times over, so it gets fewer rows.
        plus_case("CV+", KFold(5), 10_000, 2000),
        plus_case("Jackknife+", LeaveOneOut(), 500, 10_000),
        aps_case(10, 10_000, 50_000),
        aps_case(100, 10_000, 50_000),
    ]
    print("| Job (peer) | Ours, s | Peer, s | Times as fast | Ours, MB | Peer, MB | Answers |")
    print("|---|---|---|---|---|---|---|")
    for name, ours, theirs, describe in cases:
        answer, seconds, memory = measure(ours, repeats)
        peer_answer, peer_seconds, peer_memory = measure(theirs, repeats)
        print(
            f"| {name} | {seconds:.3f} | {peer_seconds:.3f} | {peer_seconds / seconds:.1f} "
            f"| {memory:.0f} | {peer_memory:.0f} | {describe(answer, peer_answer)} |"
        )
    name, ours, _, _ = plus_case("CV+", KFold(5), 10_000, 50_000)
    _, seconds, memory = measure(ours, repeats)
    print(f"| {name.removesuffix(' (MAPIE)')} | {seconds:.3f} | | | {memory:.0f} | | |")


if __name__ == "__main__":
    main()

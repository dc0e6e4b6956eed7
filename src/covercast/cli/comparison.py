"""Rank the forecasters and score the calibration methods on the user's data, and recommend a method."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from covercast.cli import models
from covercast.cli.destinations import check_destinations
from covercast.cli.options import LEVELS, MethodName, Training
from covercast.cli.writing import write_table
from covercast.core.levels import check_levels
from covercast.evaluation.drift import tolerated_miss_rate
from covercast.evaluation.ranking import WORTHWHILE
from covercast.models.compare import Comparison
from covercast.reading.summing import whole_periods
from covercast.storage.atomic import drafts

log = logging.getLogger(__name__)

# These share the learner's one backtest; the others train more models.
USUAL = [MethodName.mscp, MethodName.nexcp, MethodName.aci, MethodName.pid]
_RANKING = ["rank", "forecaster", "model", "loss", "relative_loss", "mae", "level", "coverage", "n"]


def recommend(scores: pd.DataFrame) -> tuple[str, str]:
    """The method to use and why, from one model's scores by method and level."""
    shortfall = (1 - scores["coverage"] - scores["level"].map(tolerated_miss_rate)).groupby(scores["method"]).max()
    if (shortfall > 0).all():
        closest = shortfall.index[shortfall == shortfall.min()]
        best = MethodName.mscp.value if MethodName.mscp in closest else closest[0]
        return best, "no method reached its levels on this data, and none came closer"
    relative = scores["interval_score"] / scores.groupby("level")["interval_score"].transform("min")
    # 0/0 on a constant series, or inf/inf on too short a one, is a tie.
    loss = relative.fillna(1).groupby(scores["method"]).mean()[shortfall <= 0]
    if MethodName.mscp in loss and loss[MethodName.mscp] <= (1 + WORTHWHILE) * loss.min():
        return MethodName.mscp.value, f"it covers, and nothing that covers beats its interval score by {WORTHWHILE:.0%}"
    return loss.idxmin(), "it has the lowest interval score of the methods that cover"


def compare_methods(
    training: Training, methods: list[MethodName], levels: list[float], out: Path | None
) -> tuple[str, dict[str, Any]]:
    """Compare the methods. Returns what to print, and the same facts for a JSON summary."""
    models.check_horizon(training.horizon)
    check_destinations([out] if out else [], [], [*filter(None, [training.sales, training.events])])
    levels = check_levels(levels or LEVELS, "--level")
    lines, layout = models.read_history(training)
    sales = whole_periods(lines, layout)
    learner = models.choose_learner(training, sales, layout)
    engines = {method.value: models.engine(method, levels, training) for method in methods or USUAL}
    comparison = Comparison(
        learner,
        sales,
        training.horizon,
        engines,
        combine=training.combine or "both",
        maximum=training.maximum,
        country=training.country,
        level=levels,
        gaps=layout.gaps(training.gaps.value),
        clean=not training.no_clean,
        progress=models.bar(),
        **models.fit_options(training, sales, layout),
    )
    log.info("Scoring %s.", ", ".join(engines))
    scores = comparison.scores()
    parts, facts = [], dict[str, Any]()
    if not methods:
        log.info("Ranking the forecasters.")
        ranking = comparison.ranking()
        ranked = pd.concat(ranking.scores()).sort_values("rank", kind="stable")[_RANKING]
        facts = {"ranking": ranked.to_dict("records"), "verdict": ranking.verdict}
        parts = [_as_text(ranked), ranking.verdict]
    if out:
        with drafts() as batch:
            write_table(scores, batch.add(out))
    # Orders come from a learner's first model.
    first = scores[scores["model"] == scores["model"].iloc[0]]
    best, reason = recommend(first[first["method"].isin(engines)])
    advice, facts["recommended"] = f"Use --method {best}: {reason}.", best
    if "saved_by_combining" in first:
        shares = first["saved_by_combining"][first["method"] == f"{best}, combined"]
        saved = facts["saved_by_combining"] = float(shares.fillna(0).mean())
        if saved > WORTHWHILE:
            advice += f" --combine would have lowered its interval score by {saved:.0%}."
        else:
            advice += " --combine would not have helped."
    shown = scores[["method", "model", "level", "coverage", "width", "interval_score", "n"]]
    return "\n\n".join([*parts, _as_text(shown), advice]), facts | {"scores": shown.to_dict("records")}


def _as_text(table: pd.DataFrame) -> str:
    formats = {"level": "{:g}%".format, "coverage": "{:.1%}".format, "relative_loss": "{:.2f}".format}
    return str(table.to_string(index=False, formatters=formats, float_format="{:.4g}".format))

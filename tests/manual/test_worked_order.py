"""The worked order's tables and sums are those of the product, and follow from each other by hand."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from covercast import UnsupportedLevelError, replenish

TEXT = (Path(__file__).parents[2] / "docs/worked-order.md").read_text("utf-8").replace("\N{MINUS SIGN}", "-")
TIMES = "\N{MULTIPLICATION SIGN}"


def numbers(cells):
    return [int(cell) for cell in re.findall(r"-?\d+", cells)]


def row(label):
    return numbers(re.search(rf"^\| {label} \|(.*)", TEXT, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def page():
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)), names)
    return names


def test_the_backtest_is_the_products(page):
    assert (row("Week"), row("Sold")) == (page["sales"].ds.tolist(), page["sales"].y.tolist())
    windows = page["model"].backtest_.to_frame().groupby("cutoff").filter(lambda window: window.y.count() == 2)
    totals = windows.groupby("cutoff", as_index=False)[["Naive", "y"]].sum().eval("error = y - Naive")
    shown = [numbers(line) for line in re.findall(r"^(?:\| -?\d+ ){4}\|$", TEXT, re.MULTILINE)]
    assert shown == totals.to_numpy().tolist()
    assert row("Error") == sorted(totals.error)


def test_every_rank_is_the_products_quantile(page):
    total = page["forecast"].total()
    quantiles = total.ppf(np.array(row("Enough, in percent")) / 100).iloc[0, 2:].tolist()
    assert row("Forecast plus error") == quantiles == [total.to_frame().Naive[0] + error for error in row("Error")]


def test_the_sums_end_in_the_products_order(page):
    forecast, terms, errors = page["forecast"], page["terms"], row("Error")
    last, on_hand, coming = page["sold"][-1], terms["on_hand"], terms["open_orders"].quantity[0]
    rank = math.ceil((len(errors) + 1) * terms["service_level"] / 100)
    quantile = forecast.total().ppf(0.8).iloc[0, -1]
    need, order = (replenish(forecast, **terms, pack_size=size, calibrate=False).order[0] for size in (1, 6))

    assert quantile == 2 * last + errors[rank - 1]
    assert (need, order) == (quantile - on_hand - coming, 6 * math.ceil(need / 6))
    assert forecast.ppf(0.9).iloc[0, -1] <= on_hand + coming
    for line in (
        f"{last} + {last} = **{2 * last}**",
        f"({len(errors)} + 1) {TIMES} 0.8 = **{rank}**",
        f"{2 * last} + {errors[rank - 1]} = **{quantile:g}**",
        f"{quantile:g} - {on_hand} - {coming} = **{need:g}**",
        f"{order / 6:g} {TIMES} 6 = **{order:g}**",
    ):
        assert line in TEXT


def test_nine_errors_cannot_speak_for_95_percent(page):
    with pytest.raises(UnsupportedLevelError, match="takes 19 scores"):
        replenish(page["forecast"], **page["terms"] | {"service_level": 95})

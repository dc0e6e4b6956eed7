from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from panels import linear, sales

from covercast import MSCP, ConformalForecaster, InputError, plot, simulate


def played(df, freq="D", **aim):
    model = ConformalForecaster(linear(freq), 4, method=MSCP(scale="history"))
    return simulate(model, df, lead_time=1, review_period=3, n_reviews=3, **aim)


@pytest.fixture(scope="module")
def result():
    return played(sales(length=120), holding_cost=1, shortage_cost=20)


def lines(ax):
    return {each.get_label(): each.get_xydata() for each in ax.lines}


def test_the_curves_marks_and_dates_are_the_results(result):
    curve, stock, short = map(lines, plot.simulation(result).axes)
    for name, rows in result.curve.groupby("policy"):
        np.testing.assert_array_equal(curve[name], rows[["fill_rate", "stock"]])
    marks = ["covercast, as played", "normal safety stock, as played", "best rule in hindsight"]
    np.testing.assert_array_equal([curve[name][0] for name in marks], result.summary[["fill_rate", "stock"]])
    for row in result.summary.itertuples():
        assert stock[row.policy][:, 1].mean() == pytest.approx(row.stock)
        assert short[row.policy][-1, 1] == pytest.approx(row.short)


@pytest.mark.parametrize(("fills", "left"), [([0.97, 0.98, 0.99], 0.91), ([1, 1, 1], 0.95), ([0.6, 0.9, 0.9], 0.52)])
def test_the_frame_is_around_the_policies_played(result, fills, left):
    ax = plot.simulation(replace(result, summary=result.summary.assign(fill_rate=fills))).axes[0]
    (bottom, top), stock = ax.get_ylim(), result.summary["stock"]
    assert ax.get_xlim() == pytest.approx((left, 1))
    assert 0 <= bottom < stock.min() <= stock.max() < top <= 2.5 * stock.max()


def test_one_polars_item_on_integer_time_against_its_service_level():
    result = played(pl.from_pandas(sales(1, 200, times=np.arange(200))), 1, service_level=80)
    figure = Figure()
    assert plot.simulation(result, rate="service_level", ax=figure.add_subplot()) is figure
    (ax,) = figure.axes
    assert tuple(lines(ax)["covercast, as played"][0]) == result.summary.select("service_level", "stock").row(0)
    assert lines(plot.simulation(result).axes[1])["covercast"][:, 0].tolist() == list(range(191, 200))


def test_bad_input_is_refused(result):
    with pytest.raises(InputError, match="the result of simulate, not DataFrame"):
        plot.simulation(result.curve)
    with pytest.raises(InputError, match="rate must be"):
        plot.simulation(result, rate="cost")

import html
import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from panels import changed, fitted, linear, sales, split
from sklearn.exceptions import NotFittedError

from covercast import MSCP, ConformalForecaster, InputError, evaluate, newsvendor, plot

NAMES = {"id_col": "sku", "time_col": "day", "target_col": "units"}
RENAMED = {"unique_id": "sku", "ds": "day", "y": "units"}
HISTORY, ACTUALS = split(sales(), 4)


@pytest.fixture(scope="module")
def model():
    return fitted(HISTORY, method=MSCP(scale="history"))


@pytest.fixture(scope="module")
def forecast(model):
    return model.predict_distribution()


@pytest.fixture(scope="module")
def past(model):
    return model.backtest_intervals(last=20)


def line(figure, label):
    (found,) = (each for each in figure.axes[0].lines if each.get_label() == label)
    return found.get_xydata()


def band(figure, label):
    (found,) = (each for each in figure.axes[0].collections if each.get_label() == label)
    return found.get_paths()[0].vertices[:, 1]


def svg(figure):
    out = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(out, format="svg")
    return out.getvalue()


def of(frame, name):
    return frame[frame["unique_id"] == name]


def test_a_fan_shows_the_history_forecast_bounds_and_actuals(forecast):
    figure = plot.fan_chart(forecast, actuals=ACTUALS.iloc[::-1], series="s003", last=10)
    rows = of(forecast.interval(), "s003")
    np.testing.assert_array_equal(line(figure, "History")[:, 1], of(HISTORY, "s003")["y"].tail(10))
    np.testing.assert_array_equal(line(figure, "Forecast")[:, 1], rows["m"])
    np.testing.assert_array_equal(line(figure, "Actual")[:, 1], of(ACTUALS, "s003")["y"])
    assert set(band(figure, "95%")) == {*rows["m-lo-95"], *rows["m-hi-95"]}
    assert line(figure, "Actual")[0, 0] == line(figure, "History")[-1, 0] + 1


@pytest.mark.filterwarnings("ignore::covercast.DataWarning")
def test_a_gross_value_does_not_flatten_a_fan():
    forecast = fitted(changed(HISTORY, "s003", 3, 3, y=1e6)).predict_distribution()
    assert plot.fan_chart(forecast, series="s003").axes[0].get_ylim()[1] < 100


def test_polars_dates_and_other_column_names_draw_the_same(forecast):
    frames = forecast.interval(), HISTORY, ACTUALS
    others = [pl.from_pandas(each.rename(columns=RENAMED)).with_columns(pl.col("day").cast(pl.Date)) for each in frames]
    expected, got = plot.fan_chart(*frames), plot.fan_chart(*others, **NAMES)
    assert [ax.get_title("left") for ax in got.axes] == ["s000", "s001", "s002", "s003"]
    for label in ("History", "Forecast", "Actual"):
        np.testing.assert_array_equal(line(got, label), line(expected, label))
    by_step = plot.coverage_by_step(others[0], ACTUALS.rename(columns=RENAMED), **NAMES)
    np.testing.assert_allclose(
        line(by_step, "80% interval")[:, 1], evaluate(forecast, ACTUALS, "step", level=80)["coverage"]
    )


def test_a_fan_of_groups_adds_up_history_and_actuals(forecast):
    figure = plot.fan_chart(forecast.total(by="all"), actuals=ACTUALS, last=5, level=50)
    np.testing.assert_array_equal(line(figure, "History")[:, 1], HISTORY.groupby("ds")["y"].sum().tail(5))
    np.testing.assert_array_equal(line(figure, "Actual")[:, 1], ACTUALS.groupby("ds")["y"].sum())


def test_a_fan_of_a_backtest_takes_the_latest_whole_window(past):
    figure = plot.fan_chart(past, HISTORY, series="s001")
    np.testing.assert_array_equal(line(figure, "Actual")[:, 1], of(HISTORY, "s001")["y"].tail(4))


@pytest.mark.parametrize("name", ["$5 or $6", r"$\frac{$", "<script>\"a\" & 'b'</script>", "_hidden", 7])
def test_an_id_stays_text_and_an_infinite_band_fills_its_panel(name):
    frame = pd.DataFrame({"unique_id": name, "ds": [5], "m": 1.0, "m-lo-80": -np.inf, "m-hi-80": np.inf})
    figure = plot.fan_chart(frame)
    assert f">{html.escape(str(name), quote=False)}</text>" in svg(figure)
    heights = band(figure, "80%, unbounded")
    assert (heights.min(), heights.max()) == figure.axes[0].get_ylim()


def test_coverage_charts_show_what_evaluate_finds(past):
    by_step, overall = evaluate(past, by="step", level=95), evaluate(past)
    np.testing.assert_allclose(line(plot.coverage_by_step(past), "95% interval"), by_step[["step", "coverage"]])
    np.testing.assert_allclose(line(plot.coverage_by_level(past), "Achieved"), np.c_[[0.8, 0.95], overall["coverage"]])
    last = past[past["ds"] > past["ds"].max() - pd.Timedelta(7, "D")]
    rolling = line(plot.rolling_coverage(past, window=7), "80% interval")[:, 1]
    assert rolling[-1] == pytest.approx(evaluate(last, level=80)["coverage"].item())
    assert np.isnan(rolling[:6]).all()


def test_steps_keep_their_numbers_when_some_actuals_are_missing(forecast):
    third = ACTUALS[ACTUALS["ds"] == ACTUALS["ds"].unique()[2]]
    coverage = line(plot.coverage_by_step(forecast, third), "95% interval")[:, 1]
    assert np.isnan(coverage).tolist() == [True, True, False]


def test_the_pit_histogram_counts_the_pit(past, forecast):
    heights = [bar.get_height() for bar in plot.pit_histogram(past, bins=4).axes[0].patches]
    np.testing.assert_allclose(heights, np.histogram(past["m-pit"], 4, (0, 1))[0] / len(past))
    too_high = plot.pit_histogram(forecast, ACTUALS.assign(y=10_000), bins=2)
    assert [bar.get_height() for bar in too_high.axes[0].patches] == [0, 1]


@pytest.mark.parametrize(
    ("times", "freq"), [(np.arange(0, 450, 5), 5), (pd.date_range("2015-01-01", periods=90, freq="MS"), "MS")]
)
@pytest.mark.parametrize("stride", [3, 6])
def test_windows_name_the_horizon_and_step_size(times, freq, stride):
    model = fitted(sales(1, times=times), linear(freq), 4, n_windows=3, step_size=stride, method=MSCP(scale=None))
    for source in (model, pl.from_pandas(model.backtest_.to_frame())):
        ax = plot.backtest_windows(source).axes[0]
        assert [text.get_text() for text in ax.texts] == ["horizon = 4", f"step size = {stride}"]
        assert len(line(ax.figure, "Origin (cutoff)")) == 3


@pytest.mark.parametrize("terms", [{}, {"on_hand": 30, "on_order": 5}])
def test_the_cost_curve_is_lowest_at_the_newsvendor_order(forecast, terms):
    total = forecast.total(steps=3)
    order = of(newsvendor(total, 4, 1, **terms), "s005").iloc[0]
    figure = plot.cost_curve(total, 4, 1, series="s005", **terms)
    curve = line(figure, "Expected cost")
    assert curve[curve[:, 1].argmin()] == pytest.approx([order["order"], order["expected_cost"]])
    assert figure.axes[0].texts[0].get_text() == f"Order {order['order']:.0f}"


def test_every_chart_draws_on_given_axes(model, forecast, past):
    figure = Figure()
    axes = iter(figure.subplots(7))
    charts = [plot.coverage_by_step, plot.coverage_by_level, plot.rolling_coverage, plot.pit_histogram]
    drawn = [chart(past, ax=next(axes)) for chart in [*charts, plot.fan_chart, plot.backtest_windows]]
    assert {*drawn, plot.cost_curve(forecast, service_level=90, step=2, ax=next(axes))} == {figure}
    assert len(figure.axes) == 7
    assert all(ax.lines for ax in figure.axes)


def test_bad_input_names_its_cause(forecast, past):
    two = past.assign(**{"n-lo-80": 0.0, "n-hi-80": 1.0})
    cases = {
        "no forecast for the series": lambda: plot.fan_chart(forecast, series="nobody"),
        "no path to draw": lambda: plot.fan_chart(forecast.total()),
        "Choose one of the models": lambda: plot.coverage_by_step(two),
        "not at all of": lambda: plot.coverage_by_step(past, level=90),
        "Pass actuals": lambda: plot.coverage_by_level(forecast),
        "actuals has no row": lambda: plot.rolling_coverage(forecast, HISTORY),
        "duplicate rows": lambda: plot.fan_chart(forecast, actuals=pd.concat([ACTUALS, ACTUALS])),
        "no pair of columns": lambda: plot.fan_chart(HISTORY),
        "A PIT needs": lambda: plot.pit_histogram(two, model="n"),
        "from 1 to 4": lambda: plot.cost_curve(forecast, 4, 1, step=5),
    }
    for message, call in cases.items():
        with pytest.raises(InputError, match=message):
            call()


def test_drawing_leaves_pyplot_and_the_settings_alone():
    script = """
import sys, matplotlib, pandas
before = dict(dict.items(matplotlib.rcParams))
from covercast import plot
figure = plot.fan_chart(pandas.DataFrame({"unique_id": "a", "ds": [1, 2], "m-lo-80": 0, "m-hi-80": 1}))
assert figure._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules and before == dict(dict.items(matplotlib.rcParams))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_frame_of_totals_is_not_drawn_against_single_dates(forecast):
    with pytest.raises(InputError, match="totals"):
        plot.coverage_by_level(forecast.total(steps=3).interval(80), ACTUALS)


def test_the_windows_of_an_unfitted_model_ask_for_a_fit():
    with pytest.raises(NotFittedError):
        plot.backtest_windows(ConformalForecaster("auto", 4))

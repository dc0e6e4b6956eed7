"""Redraw the manual's pictures from the grocery data: `python benchmarks/figures.py`.

The report's screenshot needs Chromium or Chrome on PATH.
"""

import argparse
import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import covercast
from covercast import plot
from covercast.datasets import load_grocery
from covercast.report import write_report

CUTOFF, HORIZON = pd.Timestamp("2017-11-01"), 14
SHOWN = ["SOFT DRINKS", "DIAPERS & DISPOSABLES"]


def shrink(image: io.BytesIO | Path, path: Path) -> None:
    """A palette keeps flat-coloured pictures small."""
    palette = Image.open(image).convert("RGB").quantize(256, kmeans=1)
    palette.save(path, optimize=True)
    print(f"{path}: {path.stat().st_size / 1000:.0f} KB")


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, dpi=150)
    shrink(image, path)


def screenshot(page: Path, path: Path) -> None:
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        raise SystemExit("The screenshot needs Chromium or Chrome on PATH.")
    image = page.with_suffix(".png")
    flags = ["--headless", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--disable-gpu", "--disable-quic", "--no-first-run", f"--user-data-dir={page.parent / 'profile'}"]
    flags += ["--hide-scrollbars", "--window-size=1100,1830", f"--screenshot={image}"]
    subprocess.run([browser, *flags, page.as_uri()], check=True, capture_output=True, timeout=120)
    shrink(image, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "img")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    sales = load_grocery().astype({"department": "category"})
    history = sales[sales["ds"] < CUTOFF]
    model = covercast.ConformalForecaster("auto", HORIZON).fit(history, static_features=["department"])
    forecast = model.predict_distribution()
    save(plot.fan_chart(forecast, actuals=sales, series=SHOWN, last=28, level=[50, 80, 95]), out / "fan.png")

    one = history[history["unique_id"] == SHOWN[0]]
    windows = covercast.backtest("auto", one, HORIZON, n_windows=5, step_size=5, static_features=["department"])
    save(plot.backtest_windows(windows), out / "windows.png")

    terms = {"lead_time": 3, "review_period": 7, "fill_rate": 95}
    save(plot.simulation(covercast.simulate(model, history, **terms)), out / "simulation.png")

    stock = history.groupby("unique_id").tail(5).groupby("unique_id")["y"].sum()
    orders = covercast.replenish(forecast, on_hand=stock, **terms)
    with tempfile.TemporaryDirectory() as folder:
        contents = {"forecast": forecast, "orders": orders, "actuals": sales, "title": "Grocery demo"}
        screenshot(write_report(model, Path(folder) / "report.html", **contents), out / "report.png")


if __name__ == "__main__":
    main()

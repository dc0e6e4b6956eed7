"""Make the manual's pictures, and the tutorials' sample files, from the grocery data: `python benchmarks/figures.py`.

The report's screenshot needs Chromium or Chrome on PATH.
"""

import argparse
import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import covercast
from covercast import plot
from covercast.datasets import load_grocery
from covercast.report import write_report

DOCS = Path(__file__).resolve().parents[1] / "docs"
CUTOFF, HORIZON = pd.Timestamp("2017-11-01"), 14
SHOWN = ["SOFT DRINKS", "DIAPERS & DISPOSABLES"]
PACKS = {
    "Apples": 12,
    "Beef": 10,
    "Bread": 8,
    "Carrots": 10,
    "Cheeses": 6,
    "Chicken": 10,
    "Deli meats": 6,
    "Mushrooms": 6,
    "Onions": 10,
    "Pork": 10,
    "Potatoes": 10,
    "Rolls": 8,
}


def shrink(image: io.BytesIO | Path, path: Path) -> None:
    """A palette keeps flat-coloured pictures small."""
    palette = Image.open(image).convert("RGB").quantize(256, kmeans=1)
    palette.save(path, optimize=True)
    print(f"{path}: {path.stat().st_size / 1000:.0f} KB")


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, dpi=150)
    shrink(image, path)


def screenshot(page: Path, path: Path, height: int) -> None:
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        raise SystemExit("The screenshot needs Chromium or Chrome on PATH.")
    image = page.with_suffix(".png")
    flags = ["--headless", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--disable-gpu", "--disable-quic", "--no-first-run", f"--user-data-dir={page.parent / 'profile'}"]
    flags += ["--hide-scrollbars", f"--window-size=1100,{height}", f"--screenshot={image}"]
    subprocess.run([browser, *flags, page.as_uri()], check=True, capture_output=True, timeout=120)
    shrink(image, path)


def shop() -> pd.DataFrame:
    sales = load_grocery().astype({"y": int}).set_axis(["Product", "Date", "Units", "Department"], axis=1)
    sales = sales[sales["Product"].isin(map(str.upper, PACKS))]
    return sales.assign(Product=sales["Product"].str.capitalize(), Department=sales["Department"].str.capitalize())


def write_workbook(table: pd.DataFrame, path: Path, title: str) -> None:
    with pd.ExcelWriter(path, engine="xlsxwriter", date_format="d mmm yyyy") as writer:
        table.to_excel(writer, sheet_name=path.stem.capitalize(), startrow=2, index=False)
        # A fixed date, so that the same table gives the same file.
        writer.book.set_properties({"created": CUTOFF.to_pydatetime()})
        bold = writer.book.add_format({"bold": True})
        sheet = writer.book.worksheets()[0]
        sheet.write(0, 0, title, bold)
        sheet.set_column(0, table.shape[1], 13)
        sheet.freeze_panes(3, 1)


def spreadsheet_samples(out: Path) -> None:
    """Real weekly sales with one planted typo. The stock, packs and open orders are made up."""
    days = shop().query("'2017-01-02' <= Date <= '2017-10-01'")
    weeks = days.groupby(["Product", "Department", pd.Grouper(key="Date", freq="W")])["Units"].sum().unstack()
    usual = weeks.iloc[:, -8:].mean(axis=1).droplevel("Department")
    weeks.loc[("Carrots", "Produce"), pd.Timestamp("2017-09-17")] *= 100
    weeks = weeks.rename(columns=pd.Timestamp.date).assign(Total=weeks.sum(axis=1))
    weeks.loc[("Total", ""), :] = weeks.sum()
    write_workbook(weeks.reset_index(), out / "sales.xlsx", "Units sold, by week ending")

    packs = pd.Series(PACKS)
    on_hand = (usual * 0.4).round().mask(usual.index == "Cheeses", 400)
    stock = {"On hand": on_hand, "On order": (usual / packs).round().mask(usual.index == "Cheeses", 0) * packs}
    stock = pd.DataFrame(stock | {"Pack size": packs}).rename_axis("Product").reset_index()
    write_workbook(stock, out / "stock.xlsx", "Stock count, 1 October 2017")


def nightly_samples(out: Path) -> None:
    """Real daily sales. The stock is made up: it starts at about a day's sales, and as much comes each morning."""
    sales, packs = shop(), pd.Series(PACKS).rename_axis("Product")
    units = sales.pivot(index="Date", columns="Product", values="Units")
    usual = units.loc["2017-09"].mean()
    delivery, on_hand = (usual / packs).round().clip(lower=1).astype(int) * packs, (1.2 * usual).round().astype(int)
    sales.query("'2017-04-01' <= Date <= '2017-10-01'").to_csv(out / "history.csv", index=False)
    terms = {"Lead time": 2, "Pack size": packs}
    pd.DataFrame(terms).to_csv(out / "terms.csv")
    for date in pd.date_range("2017-10-01", periods=4):
        folder = out / f"{date:%Y-%m-%d}"
        folder.mkdir(exist_ok=True)
        if date.day > 1:
            on_hand = (on_hand + delivery - units.loc[date]).clip(lower=0)
            sales[sales["Date"] == date].to_csv(folder / "sales.csv", index=False)
            pd.DataFrame({"Date": date}, on_hand.index[on_hand == 0]).to_csv(folder / "stockouts.csv")
        on_hand.rename("On hand").to_csv(folder / "stock.csv")
        due = (pd.DataFrame({"Due date": date + pd.Timedelta(step, "D"), "Quantity": delivery}) for step in (1, 2))
        pd.concat(due).sort_index(kind="stable").to_csv(folder / "open.csv")
    cases = sales[sales["Date"] == "2017-10-03"]
    cases.assign(Units=cases["Units"] * 12).to_csv(out / "2017-10-03" / "sales-wrong.csv", index=False)


def pictures(out: Path) -> None:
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
        screenshot(write_report(model, Path(folder) / "report.html", **contents), out / "report.png", 1830)
    tutorial_pictures(out)


def code_for(picture: str, page: str, language: str) -> str:
    """A tutorial's code, up to where it shows the picture."""
    text = (DOCS / page).read_text("utf-8").partition(f"(img/{picture})")[0]
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def tutorial_pictures(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(code_for("intervals.png", "tutorial-intervals.md", "python"), {})
        shrink(Path("intervals.png"), out / "intervals.png")

        shutil.copytree(DOCS / "samples", "covercast/docs/samples")
        commands = code_for("spreadsheet-report.png", "tutorial-spreadsheet.md", "bash")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(["bash", "-ec", commands], cwd="covercast", env=os.environ | {"PATH": path}, check=True)
        screenshot(Path(folder) / "my-orders/report.html", out / "spreadsheet-report.png", 1150)


def main() -> None:
    parts = {"img": pictures, "samples/spreadsheet": spreadsheet_samples, "samples/nightly": nightly_samples}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=DOCS)
    parser.add_argument("--only", choices=["img", "samples"], default="")
    options = parser.parse_args()
    for folder, make in parts.items():
        if folder.startswith(options.only):
            (options.out / folder).mkdir(parents=True, exist_ok=True)
            make(options.out.resolve() / folder)


if __name__ == "__main__":
    main()

"""The page as a real browser shows it. A second page holds it in frames of two widths and reports what it sees."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from panels import fitted, linear, sales, split

import covercast as cc
from covercast.report import write_report

IDS = [
    "</script><b class=planted><script>document.title='run'</script>",
    '"><img class=planted src=x>',
    "' onload='x",
    r"$\frac{1$ & {{ 7 * 7 }}",
    "牛乳 crème",
    "W" * 150,
]
TITLE, MODEL, GROUP = "</title><i class=planted>Q4", "<u class=planted>", "<s class=planted>"
PROBE = """<!doctype html><meta charset="utf-8">
<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="360"></iframe>
<iframe src="repeat.html" width="1280"></iframe><iframe src="repeat.html" width="360"></iframe><pre></pre>
<script>
onload = async () => {
  for (const frame of document.querySelectorAll("iframe")) {
    // A fetch holds the browser's virtual clock, so the page has real time in which to unpack its items.
    do await (await fetch("probe.html")).text();
    while (frame.contentDocument.getElementById("finder").hidden);
  }
  document.querySelector("pre").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map((frame) => {
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const items = () => all("#orders tbody th").filter((cell) => cell.offsetHeight).map((cell) => cell.textContent);
    const search = page.getElementById("search"), root = page.documentElement;
    const typed = (text) => { search.value = text; search.dispatchEvent(new Event("input")); return items(); };
    const finder = page.querySelector("#finder input"), dialog = page.getElementById("item");
    const opened = (button) => {
      button.click();
      const seen = {
        name: dialog.querySelector("h2").textContent,
        reasons: all("#item li").map((each) => each.textContent).join(" "),
        legend: all("#item figure:not([hidden]) .legend span").map((each) => each.textContent),
        rises: all("#item .rise").map((each) => each.textContent),
        broken: /NaN|undefined|null/.test(dialog.innerHTML) || dialog.scrollWidth > dialog.clientWidth,
      };
      page.getElementById("close").click();
      return { ...seen, closed: !dialog.open };
    };
    finder.value = "CRÈME ";
    finder.dispatchEvent(new Event("input"));
    return {
      byRow: all("#orders tbody tr").map(opened),
      bySearch: all("#finder button").map(opened),
      title: page.title,
      text: page.body.innerText,
      overflow: root.scrollWidth - root.clientWidth,
      clipped: all(".scroll").map((box) => box.scrollWidth - box.clientWidth),
      planted: all(".planted, [onload]").length,
      scripts: page.scripts.length,
      images: all("img").map((image) => image.naturalWidth),
      addresses: all("[src], [href]").map((each) => (each.getAttribute("src") || each.getAttribute("href"))[0] == "#"
        ? !!page.querySelector(each.getAttribute("href")) : (each.src || each.href).startsWith("data:")),
      captions: all("#forecasts figcaption b").map((each) => each.textContent),
      items: items(),
      searchShown: search.offsetHeight > 0,
      found: typed(" CRÈME"),
      notFound: [typed("zzz"), page.getElementById("no-match").offsetHeight > 0],
    };
  }));
};
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def shop():
    panel = sales(features=True).drop(columns=["promo", "price"]).rename(columns={"store": GROUP})
    panel["unique_id"] = panel["unique_id"].map(dict(zip(panel["unique_id"].unique(), IDS, strict=True)))
    history, actuals = split(panel, 4)
    learner = linear()
    learner.models = {MODEL: learner.models["m"]}
    return fitted(history, learner, method=cc.MSCP(scale="history")), history, actuals


@pytest.fixture(scope="module")
def repeats(shop, folder):
    model, history, _ = shop
    terms = {"lead_time": 2, "review_period": 2, "holding_cost": 1, "shortage_cost": 9}
    coming = pd.DataFrame({"unique_id": IDS[4:5], "ds": history["ds"].max(), "quantity": 17})
    orders = cc.replenish(model.predict_distribution(), on_hand=20, open_orders=coming, unit_cost=2.5, **terms)
    played = cc.simulate(model, history, n_reviews=2, **terms)
    write_report(model, folder / "repeat.html", orders=orders, open_orders=coming, simulation=played, title=TITLE)
    return orders.set_index("unique_id")


@pytest.fixture(scope="module")
def write(shop):
    model, _, actuals = shop
    orders = cc.newsvendor(model.predict_distribution().total(), 4, 1)
    return lambda path: write_report(model, path, orders=orders, actuals=actuals, title=TITLE)


@pytest.fixture(scope="module")
def page(folder, write):
    return write(folder / "report.html")


@pytest.fixture(scope="module")
def views(folder, page, repeats):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        (pytest.fail if "COVERCAST_FULL_TESTS" in os.environ else pytest.skip)("No Chromium or Chrome is on PATH.")
    probe = folder / "probe.html"
    probe.write_text(PROBE, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom virtual-time-budget=60000"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run([*command, probe.as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=120)
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout, re.S)[1]))


def test_markup_stays_text(views):
    for view in views:
        assert (view["title"], view["planted"], view["scripts"]) == (TITLE, 0, 1)
        assert sorted(view["items"]) == sorted(view["captions"]) == sorted(IDS)
        assert f"{MODEL} calibrated by" in view["text"]
        assert f"By {GROUP}" in view["text"]


def test_every_chart_loads_from_the_page_itself(views):
    assert len(views[0]["images"]) == 10
    assert min(views[0]["images"]) > 0
    assert all(views[0]["addresses"])


def test_it_fits_a_desktop_and_a_phone(views):
    assert [view["overflow"] for view in views] == [0, 0, 0, 0]
    assert not any(views[0]["clipped"] + views[2]["clipped"])


def test_orders_can_be_searched(views):
    for view in views:
        assert view["searchShown"]
        assert view["found"] == ["牛乳 crème"]
        assert view["notFound"] == [[], True]


def test_any_item_opens_from_its_row_or_the_search_box(views):
    for view in views:
        assert [item["name"] for item in view["byRow"]] == view["items"]
        assert [item["name"] for item in view["bySearch"]] == ["牛乳 crème"]
        assert all(item["closed"] and not item["broken"] for item in view["byRow"])


def test_a_single_order_opens_without_stock(views, shop):
    order = cc.newsvendor(shop[0].predict_distribution().total(), 4, 1).set_index("unique_id")["order"]["牛乳 crème"]
    (item,) = views[0]["bySearch"]
    assert item["legend"] == ["80% interval", "Forecast", "History", "Actual"]
    assert item["reasons"].startswith(f"Order {order:.0f} for demand to 31 Mar 2023.")


def test_a_repeat_order_opens_to_its_stock_and_sums_that_add_up(views, repeats):
    (item,), order = views[2]["bySearch"], repeats["order"]["牛乳 crème"]
    assert item["legend"][-3:] == ["Expected stock", "Open orders", "This order"]
    assert item["rises"] == ["+17", f"+{order:.0f}"]
    assert f"Order {order:.0f}, worth {2.5 * order:.2f}, on 27 Mar 2023. It arrives on 30 Mar 2023." in item["reasons"]
    assert "Check this row: overdue order" in item["reasons"]
    for item in views[2]["byRow"]:
        text, row = item["reasons"].replace("\N{MINUS SIGN}", "-"), repeats.loc[item["name"]]
        held, order, demand, safety = map(
            float, re.search(r"stock of (\S+) \+ (\S+) - (\S+) = (\S+)\. ", text).groups()
        )
        assert held + order - demand == pytest.approx(safety, abs=0.011)
        assert [held, order, safety] == pytest.approx(
            list(row[["stock_on_arrival", "order", "safety_stock"]]), abs=0.02
        )
        assert f"{row['expected_fill_rate']:.1%} of demand should be served" in text


def test_the_page_is_small_and_the_same_every_time(page, write, tmp_path):
    assert page.stat().st_size < 300_000
    assert write(tmp_path / "new" / "again.html").read_bytes() == page.read_bytes()

"""The page as a real browser shows it. A second page holds it in frames of two widths and reports what it sees."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from panels import fitted, linear, sales, split

import covercast as cc
from covercast.report import write_report

IDS = [
    "<script>document.title='run'</script>",
    '"><img class=planted src=x>',
    "' onload='x",
    r"$\frac{1$ & {{ 7 * 7 }}",
    "牛乳 crème",
    "W" * 150,
]
TITLE, MODEL, GROUP = "</title><i class=planted>Q4", "<u class=planted>", "<s class=planted>"
PROBE = """<!doctype html><meta charset="utf-8">
<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="360"></iframe><pre></pre>
<script>
onload = () => {
  document.querySelector("pre").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map((frame) => {
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    const items = () => all("#orders tbody th").filter((cell) => cell.offsetHeight).map((cell) => cell.textContent);
    const search = page.getElementById("search"), root = page.documentElement;
    const typed = (text) => { search.value = text; search.dispatchEvent(new Event("input")); return items(); };
    return {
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
def write():
    panel = sales(features=True).drop(columns=["promo", "price"]).rename(columns={"store": GROUP})
    panel["unique_id"] = panel["unique_id"].map(dict(zip(panel["unique_id"].unique(), IDS, strict=True)))
    history, actuals = split(panel, 4)
    learner = linear()
    learner.models = {MODEL: learner.models["m"]}
    model = fitted(history, learner, method=cc.MSCP(scale="history"))
    orders = cc.newsvendor(model.predict_distribution().total(), 4, 1)
    return lambda path: write_report(model, path, orders=orders, actuals=actuals, title=TITLE)


@pytest.fixture(scope="module")
def page(folder, write):
    return write(folder / "report.html")


@pytest.fixture(scope="module")
def views(folder, page):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        (pytest.fail if "COVERCAST_FULL_TESTS" in os.environ else pytest.skip)("No Chromium or Chrome is on PATH.")
    probe = folder / "probe.html"
    probe.write_text(PROBE, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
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
    assert [view["overflow"] for view in views] == [0, 0]
    assert not any(views[0]["clipped"])


def test_orders_can_be_searched(views):
    for view in views:
        assert view["searchShown"]
        assert view["found"] == ["牛乳 crème"]
        assert view["notFound"] == [[], True]


def test_the_page_is_small_and_the_same_every_time(page, write, tmp_path):
    assert page.stat().st_size < 300_000
    assert write(tmp_path / "new" / "again.html").read_bytes() == page.read_bytes()

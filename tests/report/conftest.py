import html
import re

import pytest

from covercast.report import charts, write_report


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Write a report and give its text. Charts are drawn but not rendered, which the browser's test does."""
    monkeypatch.setattr(charts.style.Chart, "savefig", lambda *_, **__: None)

    def write(model, **options):
        page = write_report(model, tmp_path / "report.html", **options).read_text("utf-8")
        text = " ".join(html.unescape(re.sub(r"<(style|script).*?</\1>|<[^>]+>", " ", page, flags=re.S)).split())
        assert not re.search(r"\b(nan|inf|None)\b", text)
        return text

    return write

"""One self-contained HTML page that says whether the intervals can be trusted, and what to order."""

from covercast.report.page import write_report

__all__ = ["write_report"]

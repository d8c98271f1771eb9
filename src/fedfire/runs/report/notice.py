"""Adding to a finished report what has happened since, so that it is not read as current."""

from datetime import UTC, datetime
from html import escape
from pathlib import Path

from fedfire.storage.atomic import write_atomically


def add_notice(report: Path, what_happened: str) -> None:
    """It goes under the title, so the latest comes first."""
    if report.exists():
        notice = f'<p class="caution">On {datetime.now(UTC):%Y-%m-%d}, {escape(what_happened)}</p>'
        page = report.read_text(encoding="utf-8").replace("</h1>", f"</h1>\n{notice}", 1)
        write_atomically(report, page.encode())

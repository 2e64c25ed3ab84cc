import pytest
from playwright.sync_api import expect

import profbench_utils as pb
from profbench_utils.pages.report import report_page
from tests.browser import chromium, explorer_in_lab
from tests.display.test_text import AWKWARD, awkward_study

pytestmark = pytest.mark.browser


def test_the_explorer_follows_its_controls_in_jupyterlab(tmp_path):
    rows = pb.score("example").labelled().query("domain == 'Finance MBA'")
    with explorer_in_lab(tmp_path) as page:
        biases = page.locator("table.bias").inner_text()
        page.get_by_label("Domain").select_option("Finance MBA")
        wrong = (rows["verdict"] != rows["human"]).sum()
        expect(page.locator("h3.count")).to_contain_text(f"{wrong:,} of {len(rows):,} verdicts", timeout=60_000)
        expect(page.locator(".widget-html .pair")).to_contain_text("Task ex-fin-", timeout=60_000)
        assert page.locator("table.bias").inner_text() != biases


def test_the_report_is_self_contained_and_inert(tmp_path):
    file = tmp_path / "report.html"
    file.write_text(report_page(pb.score(awkward_study())), encoding="utf-8")
    with chromium() as page:
        events = []
        page.on("dialog", events.append)
        page.on("console", events.append)
        page.on("request", lambda request: request.url.startswith("http") and events.append(request))
        page.set_viewport_size({"width": 420, "height": 800})
        page.goto(file.as_uri())
        assert all(name in page.inner_text("body") for name in AWKWARD)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 4 and all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert not events

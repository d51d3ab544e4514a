"""Opens the reports of three runs and of a fleet in Chromium, and uses them as a reader would."""

import shutil
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"


def visit(browser: Browser, name: str, **options: object) -> Page:
    page = browser.new_page(**options)
    page.set_default_timeout(120_000)
    page.goto(Path(f"{name}.html").resolve().as_uri())
    return page


def brightness(page: Page) -> int:
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return int(colour.removeprefix("rgb(").split(",")[0])


def check_layout(browser: Browser, name: str, verdict: str) -> None:
    """At each width the verdict is on the first screen, and nothing sticks out sideways."""
    page = visit(browser, name)
    for width in (1280, 768, 360):
        page.set_viewport_size({"width": width, "height": 640})
        page.evaluate(OPEN_ALL)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, width)
        assert page.inner_text(".result") == verdict
        assert page.locator(".result").bounding_box()["y"] < 200
    assert brightness(page) > 200
    page.emulate_media(color_scheme="dark")
    assert brightness(page) < 50
    page.emulate_media(media="print")
    assert brightness(page) == 255


def check_use_without_scripts(browser: Browser) -> None:
    page = visit(browser, "failing", java_script_enabled=False)
    assert "--pids-limit 64" in page.inner_text("#failures .cure")
    bar, limit = (page.locator(f".gauge {part}").bounding_box() for part in ("i", "u"))
    assert bar["x"] + bar["width"] > limit["x"], "a figure over its limit is drawn past the line"
    assert page.locator(".matrix td.caught").count() == 29
    assert "busy-loop" in page.inner_text("#untested")

    page.set_viewport_size({"width": 360, "height": 640})
    assert page.locator(".matrix .broke").first.is_visible(), "a phone gets words, not the grid"
    assert not page.locator(".matrix td.caught").first.is_visible()

    evidence = page.locator("#proof-0 .evidence")
    assert not evidence.is_visible()
    page.click("#proof-0 summary")
    assert evidence.is_visible()
    page.click("#proof-0 .sources a")
    page.wait_for_selector("#plugin-0", state="visible")

    page.emulate_media(media="print")
    assert page.locator("#proof-1 .evidence").bounding_box()["height"] > 0


def check_fleet(browser: Browser) -> None:
    page = visit(browser, "fleet", java_script_enabled=False)
    rows = page.locator("#nodes tbody tr")
    assert [row.locator(".mark.held").count() for row in rows.all()] == [17, 0, 18]
    assert page.inner_text("#failures").count("is not ready") == 1
    assert "ip-10-0-0-11." not in rows.last.inner_text()
    page.click("#nodes summary")
    assert "ip-10-0-0-11." in rows.last.inner_text()
    page.set_viewport_size({"width": 360, "height": 640})
    assert "broken: fork-bomb; 17 held" in rows.first.inner_text()
    pill = rows.first.locator(".pill").bounding_box()
    assert pill["x"] + pill["width"] <= 360, "a phone shows the outcome with no scrolling"


def check_plugin_output_stays_text(browser: Browser) -> None:
    """The escaping must hold by itself, so the page's security policy is bypassed."""
    page = browser.new_page(bypass_csp=True)
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("hostile.html").resolve().as_uri())
    assert len(requests) == 1, requests
    assert page.title().startswith("sandproof FAILED")
    assert page.locator("script, img, [onerror], a:not([href^='#'])").count() == 0
    assert "<script>document.title='owned'</script>" in page.inner_text("#failures")
    dead_links = "[...document.links].filter(link => !document.querySelector(link.hash)).length"
    assert page.evaluate(dead_links) == 0


with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for report, result in (("passing", "PASSED"), ("failing", "FAILED"), ("hostile", "FAILED")):
        check_layout(chromium, report, result)
    check_layout(chromium, "fleet", "FAILED")
    check_fleet(chromium)
    check_use_without_scripts(chromium)
    check_plugin_output_stays_text(chromium)
    chromium.close()

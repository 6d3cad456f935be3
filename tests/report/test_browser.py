import shutil

import pytest

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_sorts_and_asks_for_nothing(reports, browser, tmp_path, width):
    file = tmp_path / "report.html"
    file.write_bytes(reports.document("crowded", "html"))
    page = browser.new_page(viewport={"width": width, "height": 800})
    complaints, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    def bics():
        cells = page.locator("#all-candidates td:nth-child(5)").all_text_contents()
        return [float(cell.replace(",", "")) for cell in cells]

    unsorted = bics()
    assert unsorted != sorted(unsorted)
    heading = page.locator("#all-candidates th:nth-child(5) button")
    heading.click()
    assert bics() == sorted(unsorted)
    heading.click()
    assert bics() == sorted(unsorted, reverse=True)

    page.locator("#contents a[href='#risks']").click()
    assert abs(page.locator("#risks").bounding_box()["y"]) < 50
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]

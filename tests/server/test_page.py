"""The web page and the report in headless Chromium.

With TACHYGRAPH_SCREENSHOTS set to a folder, the page is photographed there with each task's demo model.
"""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

import tachygraph
from tachygraph.bundle import DEMO_BUNDLES
from tachygraph.formats import html
from tachygraph.formats.document import Document
from tachygraph.formats.write import writer_class
from tachygraph.tasks import TASKS

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-sync"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1040, "height": 600}, device_scale_factor=1.5), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def shown(models):
    """The demo models, in a tree that has them."""
    if not any(DEMO_BUNDLES.glob("demo-*")):
        yield models
        return
    with ExitStack() as stack:
        yield {task: stack.enter_context(tachygraph.load("demo", task=task, device="cpu", threads=1)) for task in TASKS}


def pick(page, model):
    page.locator("#models label", has_text=model.bundle.name).click()


def test_each_example_is_drawn_as_in_the_report(serve, shown, page):
    url, requested = str(serve(*shown.values()).base_url), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url)
    for task, model in shown.items():
        pick(page, model)
        page.get_by_role("button", name="Take an example").click()
        expect(page.locator(f"article.{task}")).to_be_visible()
        text = TASKS[task].examples[0]
        writer = writer_class(TASKS[task], "html")(spec=TASKS[task], bundle=model.bundle)
        drawn = writer.document(Document("Your text", text), model(text)).decode()
        same = (
            "(element, html) => element.isEqualNode(new DOMParser().parseFromString(html, 'text/html').body.firstChild)"
        )
        assert page.locator("article").evaluate(same, drawn)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if folder := os.environ.get("TACHYGRAPH_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"page-{task}.png", full_page=True)
    assert all(each.startswith(url) for each in requested)


def test_pasted_text_options_errors_and_the_key(serve, models, page):
    page.goto(str(serve(models["entities"], models["restore"], api_key="sesame").base_url))
    text, run = "<img src=x> ſchoͤne ѳ[-]мꙑ Ὧρος 𐅵", page.get_by_role("button", name="Run")
    page.get_by_label("Text").fill(text)
    run.click()
    expect(page.get_by_role("alert")).to_contain_text("API key")
    page.get_by_label("API key").fill("sesame")
    run.click()
    expect(page.locator("article .text")).to_have_text(text)
    assert page.locator("img").count() == 0

    pick(page, models["restore"])
    page.get_by_label("top").fill("0")
    run.click()
    expect(page.get_by_role("alert")).to_contain_text("top must be")
    page.get_by_label("top").fill("2")
    page.get_by_label("Text").press("Control+Enter")
    expect(page.locator(".readings li")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_text("Save report").click()
    assert download.value.path().read_text(encoding="utf-8").endswith(html.closing())


def test_a_refused_letter_runs_with_the_option_that_the_refusal_names(serve, models, page):
    page.goto(str(serve(models["restore"]).base_url))
    page.get_by_label("Text").fill("по[кл]онъ ѿ п--ра")
    run = page.get_by_role("button", name="Run")
    run.click()
    expect(page.get_by_role("alert")).to_contain_text("notation editorial")
    page.get_by_label("notation").select_option("editorial")
    page.get_by_label("top").fill("1")
    for masked, lacunae in ((False, 1), (True, 2)):
        page.get_by_label("mask brackets").set_checked(masked)
        run.click()
        expect(page.locator(".readings li")).to_have_count(lacunae)


def test_a_report_says_that_it_is_incomplete_until_it_is_closed(page):
    begun = html.opening() + html.failure("one", "can't be read")
    page.set_content(begun)
    expect(page.get_by_text("This report is incomplete")).to_be_visible()
    page.set_content(begun + html.closing())
    expect(page.get_by_text("This report is incomplete")).to_be_hidden()

"""The HTML page, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from runner.report.formats import render
from tests.report import samples
from tests.rigs import missing

pytestmark = pytest.mark.slow

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a report. No page may log an error, run a log's script, or load anything but itself."""
    contexts, trouble = [], []

    def open_report(report, **settings):
        path = tmp_path / "report.html"
        path.write_text(render(report, "html"), encoding="utf-8")
        contexts.append(browser.new_context(**settings))
        page = contexts[-1].new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert not trouble


def row_names(page):
    return page.locator(".map tbody th").all_inner_texts()


def place(page, row, column):
    return page.locator(".map tbody tr").nth(row).locator("td").nth(column).locator("button")


def background(locator):
    return locator.evaluate("node => getComputedStyle(node).backgroundColor")


def test_the_heat_map_turns_when_other_axes_are_chosen(open_page):
    page = open_page(samples.gpu_report())
    expect(page.locator("#finding")).to_contain_text("compute capability ≥ 8.6")
    assert row_names(page) == ["A100 (8.0)", "A10G (8.6)", "L4 (8.9)"]
    assert len({background(place(page, *at)) for at in [(0, 0), (0, 1), (1, 1)]}) == 3

    page.get_by_label("Rows").select_option("cuda")

    assert row_names(page) == ["11.6", "11.7", "11.8"]
    assert place(page, 1, 2).inner_text().split() == ["fail", "3", "runs"]


def test_a_click_shows_a_cells_log_packages_and_command(open_page):
    page = open_page(samples.gpu_report())

    place(page, 0, 2).click()
    for said in ("all good", "2.0.0+cu118", "repromatrix run demo.yaml --only gpu=A100 --only cuda=11.8"):
        expect(page.locator("#cell").get_by_text(said)).to_be_visible()

    place(page, 0, 0).click()
    expect(page.locator("#cell")).to_contain_text("has no CUDA 11.6 build")


def test_any_two_cells_stand_side_by_side(open_page):
    page = open_page(samples.gpu_report())
    place(page, 0, 1).click()
    page.get_by_role("button", name="Pin for comparison").click()
    place(page, 1, 2).click()

    comparison = page.locator("#comparison")
    expect(comparison.get_by_role("row", name="torch 2.0.0+cu117 2.0.0+cu118")).to_be_visible()
    expect(comparison).not_to_contain_text("numpy")
    page.get_by_label("Only what differs").uncheck()
    expect(comparison.get_by_role("row", name="numpy 1.24.4 1.24.4")).to_be_visible()


def test_failure_rates_count_only_evidence(open_page):
    rates = open_page(samples.gpu_report()).locator("#rates")
    for row in ("A100 (8.0) 0% of 6 runs", "11.7 67% of 9 runs", "11.6 not tested"):
        expect(rates.get_by_role("row", name=row)).to_be_visible()


def test_the_keyboard_is_enough(open_page):
    page = open_page(samples.gpu_report())

    for key in ["Tab"] * 4 + ["ArrowUp"] * 3 + ["ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(place(page, 0, 2)).to_be_focused()
    expect(page.locator("#cell")).to_contain_text("all good")

    for key in ["Shift+Tab", "Shift+Tab", "ArrowDown"]:
        page.keyboard.press(key)
    assert row_names(page) == ["11.6", "11.7", "11.8"]
    expect(page.get_by_label("Rows")).to_be_focused()


def test_the_theme_follows_the_system_and_the_button(open_page):
    page = open_page(samples.gpu_report(), color_scheme="dark")
    assert background(page.locator("body")) == "rgb(15, 19, 24)"
    page.get_by_role("button", name="Light theme").click()
    assert background(page.locator("body")) == "rgb(255, 255, 255)"


def test_awkward_text_stays_text_and_fits_a_phone(open_page):
    page = open_page(samples.awkward_report(), viewport={"width": 390, "height": 800})

    expect(page.locator("#cell .log")).to_contain_text("</details><script>alert(1)</script>")
    assert "<b>@me</b>" in row_names(page)
    assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_each_of_5000_cells_can_be_reached(open_page):
    page = open_page(samples.large_report())
    assert place(page, 6, 1).inner_text().split() == ["fail", "100", "runs"]

    page.get_by_label("b", exact=True).select_option("9.0")
    place(page, 9, 1).click()
    page.get_by_label("10 combinations share this place").select_option(index=9)

    expect(page.locator("#cell .sh")).to_contain_text(
        "pip.b=9.0 --only env.C=1.0 --only env.D=4.0 --only env.E=1.0"
    )


def test_without_scripts_the_grid_is_still_there(open_page):
    page = open_page(samples.gpu_report(), java_script_enabled=False)
    expect(page.get_by_role("row", name="L4 (8.9) n/a fail (3 runs) fail (3 runs)")).to_be_visible()

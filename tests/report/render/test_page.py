import asyncio
import io
import shutil
from concurrent.futures import Future

import numpy as np
import pytest
from matplotlib.image import imread
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from terrarium import load
from terrarium.report.render.page import details
from terrarium.runner.console import report_refresh
from tests.report.hostile import HOSTILE, OPTIMIZERS
from tests.report.simulated import NINE_OPTIMIZERS, edit_ledger, simulate_sweep
from tests.support.endpoint import make_number_reply
from tests.support.lab import wait_until
from tests.support.pages import OLD_STUDY


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, directory, address=""):
        self.browser.get("about:blank")
        self.browser.get((directory / "report.html").as_uri() + address)

    def find_all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return WebDriverWait(self.browser, 60, 0.02).until(lambda _: self.find_all(selector))[0]

    def get_visible_texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
        )
        return self.browser.execute_script(
            script + ".map((node) => node.innerText.split('\\t')[0])", selector
        )

    def count_pixels(self, colour):
        """Count the pixels of exactly this colour in the first figure of curves, as the browser draws it."""
        image = self.find("img.curves")
        self.browser.execute_script("arguments[0].scrollIntoView(); return arguments[0].decode()", image)
        seen = imread(io.BytesIO(image.screenshot_as_png))[..., :3] * 255
        return int((np.abs(seen - colour).max(axis=-1) < 2).sum())

    def click_button(self, label):
        button = self.browser.find_element(By.XPATH, f"//dialog//button[starts-with(., '{label}')]")
        # The driver would click where the dialog's header covers it.
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
        button.click()

    def expand_all(self):
        """Expand every collapsed section of the run dialog, and return its text."""
        self.browser.execute_script("""
            for (let node; (node = dialog.querySelector("details:not([open])")); ) {
                node.open = true;
                node.dispatchEvent(new Event("toggle"));
            }""")
        return self.find("dialog").get_property("textContent")

    def assert_no_injection(self):
        assert self.browser.execute_script("return window.broken") is None
        assert not self.find_all("img:not([src^='data:'])")
        # The Content Security Policy logs anything that it blocks.
        assert self.browser.get_log("browser") == []


@pytest.fixture
def page(chromium):
    chromium.get_log("browser")
    return Page(chromium)


def test_page_is_self_contained_and_starts_with_the_verdict(page, finished_lab, tmp_path):
    shutil.copy(finished_lab.out / "report.html", tmp_path)
    page.open(tmp_path)
    assert page.find("main > :first-child h1").text == "No winner."
    assert len(page.find_all("#leaderboard .track")) == len(OPTIMIZERS)
    widths = [image.get_property("naturalWidth") for image in page.find_all("figure img")]
    assert len(widths) == 5
    assert min(widths) > 400
    page.find(".heat button[data-optimizer='gepa']").click()
    assert page.find(".lineage .ring")
    page.assert_no_injection()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_run_dialog_shows_its_events_once_and_escapes_hostile_text(page, finished_lab, optimizer):
    page.open(finished_lab.out, f"#run/number/{optimizer}/0")
    page.find(".lineage .node")
    run = finished_lab.read_runs()[optimizer]
    assert f"· {run['selection_score']:g} · the answer" in page.find("dialog option:checked").text
    assert HOSTILE in page.expand_all()

    page.click_button("Transcript")
    calls = 0
    for stage in page.browser.find_elements(By.XPATH, "//dialog//button[starts-with(., 'stage')]"):
        if "fork" not in stage.text:
            stage.click()
            assert "[object" not in page.expand_all()
            calls += len(page.browser.find_elements(By.XPATH, "//summary[starts-with(., 'Call ')]"))
    assert calls == run["calls"]
    page.assert_no_injection()


def test_candidate_links_to_its_diff_feedback_and_call(page, finished_lab):
    page.open(finished_lab.out, "#run/number/autoresearch/0")
    page.find(".lineage .edge.ancestry")
    best = f"{finished_lab.read_runs()['autoresearch']['selection_score']:g} apples"
    page.click_button("Diff from the seed")
    assert [line.text for line in page.find_all(".diff .removed")] == ["- 0 apples"]
    assert [line.text for line in page.find_all(".diff .added")][:2] == [f"+ {best}", f"+ {HOSTILE}"]
    page.expand_all()
    feedback = page.find("#feedback").text
    assert all(case in feedback for case in ("val0", "val1", "test0", "test1"))

    page.click_button("Find it in the transcript")
    assert best in page.find("#events details[open]").text
    assert f"output{HOSTILE}" in page.expand_all()
    page.click_button("candidate #")
    page.find_all(".lineage .node")[0].click()
    assert page.find("#candidate-text").text == "0 apples\nunchanged"
    page.click_button("Close")
    assert not page.find("dialog").is_displayed()


def test_picker_hides_and_highlights_optimizers(page, tmp_path):
    directory = simulate_sweep(tmp_path, tasks=3, optimizers=NINE_OPTIMIZERS[:6], seeds=1, evals=8)
    load(directory).write(directory)
    page.open(directory)
    gepa, meta_harness, gepas_band = (0, 114, 178), (0, 158, 115), (209, 230, 241)
    assert min(page.count_pixels(gepa), page.count_pixels(meta_harness)) > 100
    assert page.count_pixels(gepas_band) < 300

    page.find("#picker button[title='Highlight gepa']").click()
    assert (
        page.get_visible_texts("#leaderboard .highlighted")
        == page.get_visible_texts(".heat th.highlighted")
        == ["gepa"]
    )
    assert page.count_pixels(gepa) > 100
    assert page.count_pixels(gepas_band) > 1000
    assert page.count_pixels(meta_harness) == 0

    page.find("#picker input[aria-label='Show gepa']").send_keys(Keys.SPACE)
    assert "5 of 6 shown" in page.find("#picker summary").text
    assert page.count_pixels(gepa) == 0
    assert page.count_pixels(meta_harness) > 100
    assert "gepa" not in page.get_visible_texts("#leaderboard tr, .heat th, #comparisons td, #run-list a")
    assert len(page.get_visible_texts(".heat button")) == len(page.get_visible_texts("#run-list a")) == 15

    for label, rows in (("None", 0), ("All", 6)):
        page.browser.find_element(By.XPATH, f"//*[@id='picker']//button[. = '{label}']").click()
        assert len(page.get_visible_texts("#leaderboard tbody tr")) == rows
    page.assert_no_injection()


@pytest.mark.parametrize("width", [500, 1000])
def test_all_columns_scroll_into_view_beside_the_row_name(page, tmp_path, width):
    load(OLD_STUDY).write(tmp_path, quick=True)
    page.browser.set_window_size(width, 700)
    try:
        page.open(tmp_path)
        results = page.browser.execute_script("""
            for (const part of document.querySelectorAll("section details")) part.open = true;
            return [...document.querySelectorAll("main table")].map((table) => {
                const holder = table.parentElement;
                holder.scrollLeft = holder.scrollWidth;
                const cells = table.rows[1].cells;
                const [box, first, last] = [holder, cells[0], cells[cells.length - 1]].map(
                    (node) => node.getBoundingClientRect());
                const room = innerHeight - document.getElementById("toolbar").offsetHeight;
                return [first.left >= box.left - 1, last.right <= innerWidth, box.height <= room];
            })""")
        assert len(results) == 9
        assert np.all(results)
        assert page.browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    finally:
        page.browser.set_window_size(1300, 1000)


def test_diff_rebuilds_both_texts_with_minimal_edits(page, finished_lab):
    page.open(finished_lab.out)
    cases = [("abcabba", "cbabac", 5), ("", "ab", 2), ("aaa", "aa", 1), ("xay", "xby", 2), ("ab", "ab", 0)]
    for before, after, min_edits in cases:
        edits = page.browser.execute_script("return computeDiff(...arguments)", list(before), list(after))
        assert ["".join(item for sign, item in edits if sign != skip) for skip in "+-"] == [before, after]
        assert sum(sign != " " for sign, _ in edits) == min_edits


def test_hostile_names_stay_text_and_still_open_their_runs(page, tmp_path):
    directory = simulate_sweep(
        tmp_path, tasks=[HOSTILE, "a/b #1 100%"], optimizers=[HOSTILE, "__proto__"], evals=4
    )
    load(directory).write(directory)
    page.open(directory)
    assert HOSTILE in page.find("#verdict").text
    for cell in page.find_all(".heat button"):
        cell.click()
        page.find("dialog[open] .lineage")
        page.click_button("Close")
        page.find("dialog:not([open])")
    page.find("#filter").send_keys("__proto__ 100%")
    assert len(page.find_all("#run-list tbody tr")) == 2
    for checkbox, remaining in zip(page.find_all("#picker input"), (1, 0), strict=True):
        checkbox.click()
        assert len(page.get_visible_texts("#leaderboard tr[data-optimizers] b")) == remaining
    page.assert_no_injection()


def test_large_sweep_writes_a_limited_number_of_payload_files_per_refresh(page, tmp_path, monkeypatch):
    monkeypatch.setattr(details, "SMALL_LEDGER_BYTES", 0)
    monkeypatch.setattr(details, "MAX_PAYLOADS_PER_REFRESH", 2)
    directory = simulate_sweep(tmp_path, tasks=1, optimizers=["gepa"], seeds=4, evals=4)
    edit_ledger(directory, "UPDATE runs SET status = 'interrupted' WHERE seed = 3")
    load(directory).write(directory, quick=True)
    page.open(directory, "#run/task000/gepa/2")
    assert "is missing" in page.find("dialog .warning").text
    assert "reloads itself" in page.find("#verdict").text

    load(directory).write(directory, quick=True)
    assert len(list(directory.glob("details/*"))) == 3
    page.open(directory, "#run/task000/gepa/2")
    assert page.find(".lineage .node")
    page.open(directory, "#run/task000/gepa/3")
    assert "unfinished" in page.find("dialog").text


def test_a_running_sweep_refreshes_the_page_which_reloads_unless_it_is_in_use(page, lab, monkeypatch):
    monkeypatch.setattr(report_refresh, "MIN_INTERVAL_SECONDS", 0)
    browser, opened = page.browser, Future()

    def open_page():
        wait_until((lab.out / "report.html").exists, 240)
        # Trigger the page's reload timer directly, instead of waiting 30 s.
        source = "window.timers = []; window.setInterval = (action) => timers.push(action)"
        added = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
        page.open(lab.out)
        browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)
        opened.set_result(page.find("#verdict").text)

    async def script(request):
        if len(lab.endpoint.requests) == 2:  # One run has ended, and the other waits for this reply.
            await asyncio.to_thread(open_page)
        return make_number_reply(request)

    lab.endpoint.script = script
    lab.run_sweep("optimizers=[zero_shot]", "seeds=2", "concurrency=1", "report=quick")
    assert "reloads itself" in opened.result(0)

    fire = "filter.value = arguments[0]; timers.forEach((action) => action())"
    browser.execute_script(fire, "zero")
    assert "reloads itself" in page.find("#verdict").text
    browser.execute_script(fire, "")
    wait_until(lambda: browser.execute_script("return !window.timers && document.readyState == 'complete'"))
    assert "reloads itself" not in page.find("#verdict").text


def test_details_above_the_inline_limit_all_move_to_files(tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MAX_INLINE_BYTES", 3000)
    directory = simulate_sweep(tmp_path, tasks=1, optimizers=["gepa"], seeds=6, evals=8)
    load(directory).write(directory, quick=True)
    assert len(list(directory.glob("details/*"))) == 6
    assert 'id="payload-' not in (directory / "report.html").read_text().split("<script>")[0]


def test_a_csv_of_scores_has_a_working_page(page, load_scores, tmp_path):
    load_scores({"a": [1, 2], "b": [2, None]}).write(tmp_path / "out", quick=True)
    page.open(tmp_path / "out")
    assert len(page.find_all("#run-list tbody tr")) == 4
    page.assert_no_injection()

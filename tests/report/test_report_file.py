"""The standalone report in a browser, with names that are anything but harmless."""

import csv

import pytest

from drift_tasks.alerts.outbox import announce
from drift_tasks.engine.records import Summary
from drift_tasks.errors import ConfigError
from drift_tasks.history.store import History
from drift_tasks.report.html import write_report
from tests.support.browser import Tab, figures, wait_for_charts
from tests.support.stored_results import day, days, monitor_with, row, store

NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script></template><b>x</b>",
    '<a href="#x">a</a> &amp; "b"',
    "{{ 7*7 }} {% raw %} %{x}",
    "=1+1",
    "@SUM(A1) $x^2$ #&?/",
]
SEGMENT = "region=<u>north</u>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [row(name, "alert", note=name, segment=segment) for name in NAMES for segment in ("", SEGMENT)]
    rows.append(row("", "alert", metric="reconstruction_error"))
    shares = dict.fromkeys(NAMES, 1 / len(NAMES))
    summaries = [Summary("", 0, name, {"shares": shares}) for name in NAMES]
    with History(f"sqlite:///{folder / 'history.db'}") as history:
        for number in (1, 2, 3):
            store(history, days(number), rows, [*summaries, Summary("", 0, "", {"contributions": shares})])
        announce(history, monitor_with(), "run", [], notify=False)
        write_report(history, "loans", folder / "new folder" / "loans.html")
    return folder / "new folder" / "loans.html"


@pytest.fixture
def tab(browser, report):
    tab = Tab(browser, offline=True)
    tab.page.goto(report.as_uri())
    wait_for_charts(tab.page)
    yield tab
    assert tab.errors == []
    assert [url for url in tab.requests if not url.startswith(("data:", "blob:", report.as_uri()))] == []
    tab.page.context.close()


def test_names_stay_text_in_the_page_and_its_charts(tab):
    page = tab.page
    assert set(NAMES) <= set(page.locator("#heat-map .ytick").all_text_contents())
    assert set(NAMES) == set(page.locator("#relations .chart").last.locator(".ytick").all_text_contents())
    assert {f"Drift in {name}" for name in NAMES} <= set(page.locator("#incidents li b a").all_text_contents())
    assert page.locator("main img, main u, .chart a").count() == 0

    page.locator("#heat-map .nsewdrag").hover(position={"x": 30, "y": 36})
    assert page.locator(".hovertext").text_content().count(NAMES[1]) == 2  # as the row's name and as the note


def test_a_click_opens_each_feature_and_its_categories_stay_text(tab):
    page = tab.page
    for name in NAMES[1::2]:
        page.locator("#heat-map .ytick text").filter(has_text=name).click()
        page.locator("#over-time").wait_for()
        wait_for_charts(page)
        assert name in page.locator("h1").text_content()
        assert set(NAMES) <= set(page.locator("#over-time .legendtext").all_text_contents())
        assert set(NAMES) == set(page.locator("#comparison .ytick").all_text_contents())
        page.go_back()
        page.locator("#heat-map .drawn").wait_for()

    page.get_by_label("Segment").select_option(index=1)
    page.locator("#relations").wait_for(state="detached")
    assert page.get_by_label("Segment").locator(":checked").text_content().startswith(SEGMENT)


def test_the_download_holds_the_rows_on_screen_and_no_formula(tab):
    with tab.page.expect_download() as download:
        tab.page.get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 3 * (len(NAMES) + 1)
    assert {one["feature"] for one in rows} == {"", *NAMES[:4], *(f"'{name}" for name in NAMES[4:])}
    assert not [cell for one in rows for cell in one.values() if cell.startswith(("=", "@"))]


def test_charts_follow_the_system_theme(tab):
    def ink():
        return tab.page.locator("#heat-map .ytick text").first.evaluate("text => getComputedStyle(text).fill")

    light = ink()
    tab.page.emulate_media(color_scheme="dark")
    tab.page.locator("html.dark").wait_for()
    assert (light, ink()) == ("rgb(71, 82, 101)", "rgb(185, 194, 212)")


def test_start_and_end_choose_the_chunks(sqlite_history, tmp_path):
    store(sqlite_history, days(1, 9), [row()])
    write_report(sqlite_history, "loans", tmp_path / "part.html", day(3), day(5))
    heat_map = figures((tmp_path / "part.html").read_text())["Heat map of features by time"]
    assert heat_map["data"][0]["x"] == ["2026-03-03", "2026-03-04"]


def test_an_unknown_monitor_writes_nothing(sqlite_history, tmp_path):
    store(sqlite_history, days(1), [row()])
    with pytest.raises(ConfigError, match="Did you mean 'loans'"):
        write_report(sqlite_history, "loan", tmp_path / "loan.html")
    assert not (tmp_path / "loan.html").exists()

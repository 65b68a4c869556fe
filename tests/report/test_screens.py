"""The report of a real run on awkward data, in Chromium, on a laptop and on a phone."""

import csv
import re
from datetime import timedelta
from itertools import pairwise
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.engine.records import Summary
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.html import write_report
from drift_tasks.report.markup import ASSETS, render
from drift_tasks.report.pages import overview
from tests.support.browser import Tab, wait_for_charts
from tests.support.pages import site
from tests.support.pipeline import Pipeline, day
from tests.support.stored_results import days, monitor_with, realized, row, store

LONG = [f"customer_account_rolling_average_transaction_amount_in_local_currency_{n}0_days" for n in range(1, 7)]
SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"},
}


def awkward_rows(rows_a_day=1200):
    """The reference is the ten days before day 0, and things change on days 2 and 3."""
    random = np.random.default_rng(0)
    number = np.repeat(np.arange(-10, 4), rows_a_day)
    n, late = len(number), number >= 2

    def sometimes(share, instead, usual):
        return np.where(late & (random.random(n) < share), instead, usual)

    f1, channel, score = random.normal(size=n), random.choice(["web", "shop"], n, p=[0.8, 0.2]), random.random(n)
    columns = {
        "at": pd.Timestamp(day(0)) + pd.to_timedelta(number + np.arange(n) % rows_a_day / rows_a_day, unit="D"),
        "f1": f1,
        "f2": np.where(late, -f1, f1) + random.normal(0, 0.2, n),
        "swing": random.normal(size=n) + (number == 2) - (number == 3),
        "zeros": np.where(random.random(n) < 0.83, 0, random.lognormal(3, 0.5, n)),
        "heavy": random.lognormal(0, 1.5, n),
        "constant": np.full(n, 5.0),
        "spike": np.where(np.arange(n) == n - 4 * rows_a_day, 1e9, random.normal(size=n)),
        "large": random.normal(1.7e9, 1000, n),
        "few": sometimes(0.1, "c22", np.char.add("c", random.integers(23, size=n).astype(str))),
        "many": sometimes(
            0.1, random.choice(["newA", "newB"], n), np.char.add("k", random.integers(500, size=n).astype(str))
        ),
        "channel": channel,
        "rate": random.normal(5, 1, n) / np.where(late & (channel == "shop"), 100, 1),
        **{name: random.normal(size=n) for name in LONG},
    }
    model = {"y_score": score, "y_pred": (score > 0.5).astype(int), "repaid": (random.random(n) < score).astype(int)}
    region = sometimes(0.1, "east", random.choice(["north", "south"], n))
    return pd.DataFrame({**columns, **model, "region": region}), list(columns)[1:]


def store_a_year(history):
    """The model is hurt for most of it, and `amount` is null for a week."""
    monitor, limits = monitor_with("year"), {"lower_threshold": 0.8, "upper_threshold": None}
    for first, last in pairwise([1, 101, 108, 366]):
        status, value = ("ok", 0.9) if first == 1 else ("alert", 0.7)
        rows = [
            realized(status, value=value, **limits),
            row("", status, metric="estimated_roc_auc", value=value + 0.05, **limits),
        ]
        rows += [row(status="alert" if first == 101 else "ok", metric="missing_rate")]
        shapes = [Summary("", index, "amount", {"quantiles": list(range(21))}) for index in range(last - first)]
        store(history, days(first, last - 1), rows, shapes * (first != 101), monitor=monitor)
    announce(history, monitor, "run", [], notify=False)


def store_misleading_days(history):
    """Labels trickle in after a loss, the reconstruction error falls, and `age` drifts only on the third day."""
    monitor, north = monitor_with("claims"), {"segment": "region=north"}
    fell = row("", "alert", metric="reconstruction_error", value=0.7, lower_threshold=1.0, upper_threshold=1.2)
    for number, (status, n_rows, lower) in enumerate([("alert", 1000, 0.8), *[("ok", 14, 0.3)] * 2], 1):
        rows = [row("age", "alert" if number == 3 else "ok"), row(status="alert", note="all amounts"), fell]
        rows += [realized(status, value=0.46, n_rows=n_rows, lower_threshold=lower, upper_threshold=None)]
        rows += [row(status="alert", note="northern amounts", **north), realized("ok", value=0.9, n_rows=14, **north)]
        store(history, days(number), rows, [Summary("", 0, "", {"contributions": {"amount": 0.94}})], monitor=monitor)
    announce(history, monitor, "run", [], notify=False)


def store_states(history):
    renamed = row(status="error", note="column 'amount' is missing")
    for monitor, one in (
        (monitor_with("renamed"), renamed),
        (monitor_with("muted", mute=["amount"]), row(status="alert")),
    ):
        store(history, days(3), [one], monitor=monitor)
        announce(history, monitor, "run", [], notify=False)
    announce_failure(history, monitor_with("failing"), "run", "no table " + "x" * 200, [], notify=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (frame, features) = tmp_path_factory.mktemp("screens"), awkward_rows()
    settings = {"reference": {"start": day(-10), "end": day(0)}, "categorical": ["many"], "segments": ["region"]}
    settings |= {"prediction": "y_pred", "score": "y_score", "target": "repaid"}
    pipeline = Pipeline(folder, features=features, **settings).write(frame)
    pipeline.run(0, 3)
    with History(pipeline.db_url) as history:
        store_a_year(history)
        store_misleading_days(history)
        store_states(history)
        write_report(history, "claims", folder / "claims.html", end=days(2).end)
        hourly = [row(), row("", metric="row_count")]
        store(history, days(1, 5), hourly, monitor=monitor_with("hourly"), length=timedelta(hours=1))
        for name in ("loans", "year", "hourly"):
            write_report(history, name, folder / f"{name}.html")
        listed = overview(history, queries.monitors(history), site(days(3).end))
    document = render(
        "page.html", title="Monitors", content=listed, static=f"{ASSETS['drift.css'].parent.as_uri()}/", home=""
    )
    (folder / "overview.html").write_text(document, encoding="utf-8")
    return folder


@pytest.fixture(scope="module", params=["phone", pytest.param("laptop", marks=pytest.mark.slow)])
def tab(request, browser):
    tab = Tab(browser, offline=True, **SCREENS[request.param])
    yield tab
    tab.page.context.close()


@pytest.fixture
def visit(tab, folder):
    """Opens a view, and checks that it fits the screen and that no two dates of an axis overlap."""

    def visit(name="loans", **view):
        tab.page.goto(f"{(folder / f'{name}.html').as_uri()}#{urlencode(view)}")
        return settled(tab.page, urlencode(view))

    yield visit
    assert tab.errors == []


def settled(page, view):
    page.locator(f'main[data-view^="{view}"]' if view else 'main[data-view=""]').wait_for()
    wait_for_charts(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    spans = "chart => [...chart.querySelectorAll('.xtick text, .x2tick text')]"
    spans += ".map(text => text.getBoundingClientRect().toJSON())"
    for ticks in page.locator(".chart").evaluate_all(f"charts => charts.map({spans})"):
        for one, other in pairwise(sorted(ticks, key=lambda tick: tick["left"])):
            assert one["right"] <= other["left"] or abs(one["top"] - other["top"]) > one["height"]
    return page


def data_of(locator):
    return locator.locator(".chart").first.evaluate("chart => chart.data")


def click_cell(page, name, column):
    chart = page.locator("#heat-map .chart")
    cells, area = data_of(page.locator("#heat-map"))[0], chart.locator(".nsewdrag").bounding_box()
    across, down = (column + 0.5) / len(cells["x"]), (cells["y"].index(name) + 0.5) / len(cells["y"])
    chart.locator(".nsewdrag").click(position={"x": across * area["width"], "y": down * area["height"]})


def test_the_monitor_reads_and_tells_long_names_apart(visit):
    page = visit()
    assert page.locator("#incidents li").first.bounding_box()["width"] > 330
    ticks = page.locator("#heat-map .ytick").all_text_contents()
    menu = page.get_by_label("Feature", exact=True).locator("option").all_text_contents()
    for shown in (ticks, menu):
        assert sorted(text.split()[0][-7:] for text in shown if text.startswith("customer")) == [
            name[-7:] for name in LONG
        ]
    assert set(LONG) <= set(data_of(page.locator("#heat-map"))[0]["y"])  # which hovers show


def test_a_changed_pair_shows_on_the_page_of_either_column_and_of_the_incident(visit):
    page = visit(feature="f1")
    before, after = (np.array(trace["z"], float) for trace in data_of(page.locator("#pair"))[:2])
    assert np.nansum(before[:6, :6]) > 10 and np.nansum(after[:6, -6:]) > 10 > 1 > np.nansum(after[:6, :6])
    over_time = data_of(page.locator("#pair .card").last)[0]["y"]
    assert over_time == pytest.approx([0.98, 0.98, -0.98, -0.98], abs=0.02)
    page.get_by_role("link", name="The relation of f1 and f2 changed").click()
    settled(page, "incident=")
    assert "correlation -0.98" in page.locator("#proof").text_content()
    assert "drift accept loans reconstruction_error --from 2026-03-04" in page.locator("#act").text_content()


def test_an_incident_names_its_rows(visit):
    page = visit(feature="rate")
    page.get_by_role("link", name="Drift in rate").click()
    assert settled(page, "incident=").locator("#rows pre").text_content().replace('"', "") == "channel = 'shop'"


def test_the_levels_that_changed_are_shown_and_no_real_one_is_zero(visit):
    before, after = data_of(visit(feature="few").locator("#comparison"))
    assert after["y"][0] == "c22" and min(before["x"] + after["x"]) > 0.02
    page = visit(feature="many")
    assert set(page.locator("#comparison .ytick").all_text_contents()) == {"newA", "newB"}
    assert "all others" not in page.locator("#over-time").text_content()


def test_zeros_are_a_stem_with_nothing_below_it(visit):
    page = visit(feature="zeros")
    assert "80 to 85% are 0" in page.locator("#comparison .textpoint").text_content()
    assert min(y for trace in data_of(page.locator("#over-time")) for y in trace["y"] if y is not None) == 0


def test_a_heavy_tail_a_constant_and_one_spike_show_only_values_that_exist(visit):
    def drawn(page):
        return [y for trace in data_of(page.locator("#over-time")) for y in trace["y"] if y is not None]

    assert min(drawn(visit(feature="heavy"))) > 0
    assert set(drawn(page := visit(feature="constant"))) == {5}
    assert "all are 5" in page.locator("#comparison .textpoint").text_content()
    page = visit(feature="spike")
    assert page.locator("#over-time .chart").evaluate("chart => chart.layout.yaxis.range[1]") < 5
    assert str(data_of(page.locator("#over-time"))).count("to 1,000,000,000") == 1


def test_large_values_keep_the_digits_that_differ(visit):
    page = visit(feature="large")
    ticks = page.locator("#over-time .ytick").all_text_contents()
    hovers = [text for trace in data_of(page.locator("#over-time")) for text in trace.get("text", ())]
    assert len(set(ticks)) == len(ticks) > 2
    assert len({text.split("<br>")[1] for text in hovers}) == 5 and "e+09" not in str(hovers)


def test_a_click_compares_the_day_clicked(visit):
    click_cell(page := visit(), "swing", 2)
    comparison = settled(page, "feature=swing").locator("#comparison")
    assert comparison.locator(".legendtext").all_text_contents() == ["Reference", "2026-03-04"]
    assert re.search(r"Values: median (0.9|1)", comparison.locator(".notes").text_content())
    comparison.get_by_label("Chunk").select_option(label="2026-03-05 ◆")
    comparison.locator(".legendtext").get_by_text("2026-03-05").wait_for()
    assert "Values: median -" in comparison.locator(".notes").text_content()


def test_a_segments_rows_open_and_its_download_is_its_own(visit):
    click_cell(page := visit(segment="region=north"), LONG[0], 0)
    assert "region=north" in settled(page, "segment=region%3Dnorth&feature=").locator("h1").text_content()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert {(one["segment"], one["feature"]) for one in csv.DictReader(file)} == {("region=north", LONG[0])}
    said = visit(segment="region=east").locator("#model").text_content()
    assert "New segment: the reference does not have it" in said and "no labels" not in said


def test_a_segment_shows_the_causes_of_its_alerts_and_says_whose_they_are(visit):
    page = visit(segment="region=north")
    said = page.locator("#incidents").text_content()
    assert 'Rows affected, in all segments together: those where channel is "shop"' in said
    assert "The relation of f1 and f2 changed" in said
    assert page.locator("#relations h3").first.inner_text() == "f2 against f1, in all segments together"


def test_arrow_keys_browse_a_menu_and_enter_chooses(visit):
    page = visit(feature="zeros")
    menu = page.get_by_label("Feature", exact=True)
    for _ in range(2):
        menu.press("ArrowUp")
    chosen = menu.input_value()
    assert page.url.endswith("#feature=zeros") and chosen != "#feature=zeros"
    menu.press("Enter")
    page.wait_for_url(lambda url: url.endswith(chosen))
    page.keyboard.press("Escape")


@pytest.mark.parametrize(("scheme", "colour"), [("light", [255] * 4), ("dark", [31, 39, 59, 255])])
def test_a_saved_picture_has_the_cards_background(visit, scheme, colour):
    page = visit(feature="zeros")
    page.emulate_media(color_scheme=scheme)
    page.locator("html.dark").wait_for(state="attached" if scheme == "dark" else "detached")
    corner = """async chart => {
        const picture = Object.assign(new Image(), {src: await Plotly.toImage(chart)});
        await picture.decode();
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(picture, 0, 0);
        return [...canvas.getImageData(0, 0, 1, 1).data];
    }"""
    assert page.locator(".chart").first.evaluate(corner) == colour


def test_a_drag_zooms_on_a_laptop_and_a_swipe_scrolls_on_a_phone(visit):
    page = visit(feature="large")
    chart = page.locator("#over-time .chart")
    area, shown = chart.locator(".nsewdrag").bounding_box(), "chart => chart.layout.yaxis.range"
    x, y, before = area["x"] + area["width"] / 2, area["y"] + area["height"] - 20, chart.evaluate(shown)
    if page.viewport_size["width"] > 390:
        page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x + 100, y - 100, steps=3), page.mouse.up()
        assert chart.evaluate(shown) != before
        return
    session = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - 30 * step}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("scrollY") > 50 and chart.evaluate(shown) == before


def test_a_year_keeps_its_lines_clear_its_dates_near_and_its_gap_marked(visit):
    page = visit("year")
    lines = {trace["name"]: trace["y"] for trace in data_of(page.locator("#performance"))}
    assert min(lines["Estimated alert"] + lines["Realized alert"]) > max(lines["Estimated"] + lines["Realized"])
    dates, first_row = (page.locator(f"#heat-map .{axis}tick text").first.bounding_box() for axis in "xy")
    assert dates["y"] < first_row["y"]
    gaps = {one.get("name"): one for one in data_of(visit("year", feature="amount").locator("#over-time"))}
    [gap] = gaps["No values, alert"]["text"]
    assert "9 chunks, 7 with an alert<br>7 with no values" in gap


def test_hours_stand_under_their_dates(visit):
    assert visit("hourly").locator("#heat-map .xtick text").first.locator("tspan").count() == 2


def test_few_labels_are_pooled_or_called_too_few_and_a_segment_has_its_own(visit):
    said = visit("claims").locator("#model").inner_text()
    assert "Worse" in said and "2026-03-01 to 2026-03-02, 1,014 labels pooled over 2 chunks" in said
    page = visit("claims", segment="region=north")
    assert "Too few labels" in page.locator("#model").inner_text()
    assert page.locator("#incidents li p:last-child").all_inner_texts() == ["northern amounts"]


def test_an_error_that_fell_blames_nothing_and_a_reports_end_hides_later_incidents(visit):
    said = visit("claims").locator("main").text_content()
    assert "Unusual reconstruction error" in said and "behind the rise" not in said
    assert "Drift in amount" in said and "Drift in age" not in said and "2026-03-03" not in said


def test_the_overview_fits_and_tells_a_renamed_column_a_muted_one_and_a_failure(tab, folder):
    page = tab.page
    page.goto((folder / "overview.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator(".cause").first.bounding_box()["width"] > 250
    renamed, muted, failing = (
        page.locator("tr", has=page.get_by_role("link", name=name)) for name in ("renamed", "muted", "failing")
    )
    assert renamed.locator(".cause").inner_text() == "Cannot score amount: column 'amount' is missing"
    assert muted.locator(".badge").all_inner_texts() == ["Healthy"]
    assert re.search(r"Its run failed on \d{4}-.*no table", failing.inner_text())

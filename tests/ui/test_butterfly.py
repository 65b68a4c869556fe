"""From the login to the butterfly's alert, in Chromium, after a real scheduler has run the example."""

import csv

import pytest

from drift_airflow import examples
from drift_airflow.local import LocalAirflow
from tests.support.browser import Tab, wait_for_charts

pytestmark = pytest.mark.airflow

DAG_ID = "drift_butterfly"


@pytest.fixture(scope="module")
def airflow(browser, tmp_path_factory):
    airflow = LocalAirflow(tmp_path_factory.mktemp("butterfly") / "home", settings={"core.parallelism": 2})
    examples.install(airflow.home, names=("butterfly",))
    with airflow:
        airflow.run_id = airflow.trigger(DAG_ID, examples.SPANS["butterfly"])
        assert airflow.wait_for_run(DAG_ID, airflow.run_id) == "success"
        yield airflow


@pytest.fixture(scope="module")
def logged_in(airflow, browser):
    tab = Tab(browser)
    tab.page.goto(airflow.url)
    tab.log_in(airflow.user, airflow.password)
    tab.page.get_by_role("link", name="Drift", exact=True).wait_for()
    return tab


@pytest.fixture
def page(airflow, logged_in):
    logged_in.errors.clear()  # Airflow finds out that it needs a login from a refused request
    yield logged_in.page
    assert logged_in.errors == []
    assert [url for url in logged_in.requests if not url.startswith((airflow.url, "data:", "blob:"))] == []


def test_from_the_overview_to_the_alert_and_the_features_behind_it(page):
    page.get_by_role("link", name="Drift", exact=True).click()
    frame = page.frame_locator("iframe")
    line = frame.get_by_role("row").filter(has_text="butterfly")
    assert "1 open incident" in line.text_content()
    assert [cell.get_attribute("class") for cell in line.locator("i").all()] == ["ok"] * 5 + ["alert"] * 5

    line.get_by_role("link").click()
    wait_for_charts(frame)
    assert frame.locator("#heat-map .hm image").count() == 1
    incident = frame.locator("#incidents li").text_content()
    assert "f1 and f2" in incident and "2020-04-20" in incident
    error, blame = frame.locator("#relations .chart").all()[-2:]
    assert "Reference" in error.text_content()
    assert error.locator(".scatterlayer .point[style*='fill: rgb(232, 89, 12)']").count() == 5
    assert set(blame.evaluate("chart => chart.data[0].y.slice(0, 2)")) == {"f1", "f2"}

    frame.locator("#heat-map .nsewdrag").click(position={"x": 20, "y": 10})  # the first week's reconstruction error
    frame.locator("#relations").get_by_text("The error did not rise in this chunk").wait_for()
    wait_for_charts(frame)

    frame.locator("#heat-map .ytick text").filter(has_text="f1").click()
    frame.locator("#over-time").wait_for()
    wait_for_charts(frame)
    assert frame.locator("#over-time .scatterlayer .js-fill").count() == 11  # the reference and ten weeks
    frame.locator("#comparison").get_by_label("Chunk", exact=True).select_option(label="2020-03-23")
    frame.locator("#comparison .legendtext").filter(has_text="2020-03-23 to 2020-03-29").wait_for()


def test_the_tab_of_the_dag_filters_and_downloads(airflow, page):
    page.goto(f"{airflow.url}/dags/{DAG_ID}")
    page.get_by_role("button", name="More", exact=True).click()  # the tabs that do not fit
    page.get_by_role("menuitem", name="Drift").click()
    frame = page.frame_locator("iframe")
    wait_for_charts(frame)
    frame.get_by_label("First day").fill("2020-05-11")
    frame.get_by_role("button", name="Show").click()
    with page.expect_download() as download:
        frame.locator("a.download[href*='first=2020-05-11']").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        alerts = [(row["chunk_start"][:10], row["metric"]) for row in csv.DictReader(file) if row["status"] == "alert"]
    assert alerts == [("2020-05-11", "reconstruction_error"), ("2020-05-18", "reconstruction_error")]


def test_the_link_on_a_task_opens_the_charts_in_airflows_theme(airflow, browser):
    links = airflow.api("GET", f"dags/{DAG_ID}/dagRuns/{airflow.run_id}/taskInstances/alert/links")
    tab = Tab(browser)
    page = tab.page
    page.context.add_cookies([{"name": "_token", "value": "an.old.login", "url": airflow.url}])
    page.goto(links["extra_links"]["Drift charts"])
    tab.log_in(airflow.user, airflow.password)
    frame = page.frame_locator("iframe")
    wait_for_charts(frame)
    assert "butterfly" in frame.locator("h1").text_content()
    assert frame.locator("html.dark").count() == 0
    page.emulate_media(color_scheme="dark")
    page.locator("html.dark").wait_for()
    frame.locator("html.dark").wait_for()

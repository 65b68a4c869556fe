"""Chromium, and ways to read what a page holds."""

import base64
import gzip
import json
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.environment import need

LAPTOP = {"width": 1280, "height": 768}
PHONE = {"width": 390, "height": 800}


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Tab:
    """A page with a login of its own that records errors and requests."""

    def __init__(self, browser, **options):
        self.page = browser.new_context(**{"viewport": LAPTOP, "locale": "en-GB", **options}).new_page()
        self.page.set_default_timeout(90_000)
        self.errors, self.requests = [], []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def log_in(self, user, password):
        """Fill in the login form of Airflow's simple or FAB auth manager."""
        self.page.locator("input[name=username]").fill(user)
        self.page.locator("input[name=password]").fill(password)
        self.page.locator("[type=submit]").click()


def wait_for_charts(scope):
    """Wait until every chart of a page or frame is drawn, and return them."""
    scope.locator(".chart.drawn").first.wait_for()
    scope.locator(".chart:not(.drawn)").first.wait_for(state="detached")
    return scope.locator(".chart")


def unpack(text):
    return gzip.decompress(base64.b64decode(text)).decode()


def figures(html):
    """The figures in a page's markup, by label."""
    found = re.findall(r'aria-label="([^"]*)" style="[^"]*"\s+data-chart="([^"]*)"', html)
    return {label: json.loads(unpack(packed))["figure"] for label, packed in found}


def traces(figure, name, axis="x"):
    return [trace for trace in figure["data"] if trace.get("name") == name and trace.get("xaxis", "x") == axis]

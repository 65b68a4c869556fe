"""Pages as responses, and the addresses in them."""

import hashlib
from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from drift_airflow.links import app_path
from drift_tasks.report.markup import ASSETS, POLICY, render

HOME = f"{app_path()}/"
FILES = {name: file.read_bytes() for name, file in ASSETS.items()}
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATIC = f"{HOME}static/{hashlib.sha256(b''.join(FILES.values())).hexdigest()[:12]}/"


def monitor_path(name: str) -> str:
    return f"{HOME}monitors/{name}"


def page(title: str, content: Markup, status: int = 200) -> Response:
    return HTMLResponse(render("page.html", title=title, content=content, static=_STATIC, home=HOME), status, HEADERS)


def message(heading: str, text: Any, status: int, back: str | None = None) -> Response:
    return page(heading, render("message.html", heading=heading, text=text, home=HOME, back=back), status)

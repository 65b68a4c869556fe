"""Templates, static files, and the form in which charts travel to a browser."""

import base64
import gzip
import shlex
from collections.abc import Iterable
from importlib.resources import files
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from drift_tasks.engine.explain.telling import sentence
from drift_tasks.engine.wording import number, percent
from drift_tasks.history.database import to_json
from drift_tasks.report.glossary import describe_measure
from drift_tasks.report.labels import abbreviated, part_of, sentence_case
from drift_tasks.report.timeline import moment_text, span_text
from drift_tasks.report.view import View

ASSETS = {
    "drift.css": files("drift_tasks.report") / "static" / "drift.css",
    "drift.js": files("drift_tasks.report") / "static" / "drift.js",
    "plotly.js": files("plotly") / "package_data" / "plotly.min.js",
}
# Plotly styles its drawings inline, and makes a PNG by way of a blob.
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data: blob:; base-uri 'none'"


def pack(pieces: Iterable[str]) -> str:
    """Compressed text that is safe anywhere in a page. `unpack` in drift.js reverses it."""
    packed = BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=5, mtime=0) as file:
        for piece in pieces:
            file.write(piece.encode())
    return base64.b64encode(packed.getvalue()).decode()


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


_TEMPLATES = Environment(
    loader=PackageLoader("drift_tasks.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"moment_text": moment_text, "span_text": span_text, "number": number, "percent": percent}
_TEMPLATES.globals |= {"abbreviated": abbreviated, "describe_measure": describe_measure, "View": View}
_TEMPLATES.globals |= {"sentence": sentence, "part_of": part_of}
_TEMPLATES.filters["sentence_case"] = sentence_case
_TEMPLATES.filters["quote"] = shlex.quote
_TEMPLATES.filters["pack"] = lambda value: pack([to_json(value)])

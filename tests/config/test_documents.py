"""The schema and the manual say what the code does."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

from drift_tasks import Monitor
from drift_tasks.cli import app
from drift_tasks.engine.metrics import check_choices

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "monitor.schema.json").read_text())
SMALLEST = {"name": "a", "source": {"path": "a.csv"}, "timestamp": "at", "reference": {"rolling": 7}}
NOT_A_MONITOR = "# docker-compose"


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^ *```ya?ml\n(.*?)^ *```", page.read_text(), re.M | re.S)
        for number, block in enumerate(blocks, 1):
            if not block.startswith(NOT_A_MONITOR):
                yield pytest.param(block, id=f"{page.name}-{number}")
    for file in sorted(ROOT.glob("dags/examples/*.yaml")):
        yield pytest.param(file.read_text(), id=file.name)


def test_the_schema_file_is_current():
    assert json.loads(CliRunner().invoke(app, ["schema"]).stdout) == SCHEMA, "run: drift schema > monitor.schema.json"


@pytest.mark.parametrize("wrong", [{"nmae": "a"}, {"chunk": {"period": "fortnight"}}, {"source": {"pth": "a.csv"}}])
def test_the_schema_refuses_mistakes(wrong):
    jsonschema.validate(SMALLEST, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(SMALLEST | wrong, SCHEMA)


@pytest.mark.parametrize("example", list(examples()))
def test_every_example_is_a_monitor_or_a_part_of_one(example, tmp_path):
    given = json.loads(json.dumps(yaml.safe_load(example), default=str))
    rest = {key: value for key, value in SMALLEST.items() if key not in given}
    jsonschema.validate(rest | given, SCHEMA)
    file = tmp_path / "example.yaml"
    file.write_text(example + "".join(f"{key}: {json.dumps(value)}\n" for key, value in rest.items()))
    monitor = Monitor.from_yaml(file)
    monitor.require_pipeline_settings()
    if shipped := [choice for choice in monitor.metrics or [] if ":" not in choice.metric]:
        check_choices(monitor.model_copy(update={"metrics": shipped}))


def test_the_manual_names_every_key():
    page = (ROOT / "docs/monitors.md").read_text()
    named = {word for code in re.findall(r"`([^`\n]+)`", page) for word in re.findall(r"\w+", code)}
    keys = {key for part in [SCHEMA, *SCHEMA["$defs"].values()] for key in part["properties"]}
    assert keys - named == set()


def test_the_manual_names_every_command_and_option():
    page = (ROOT / "docs/cli.md").read_text()
    for name, command in get_command(app).commands.items():
        options = [option for parameter in command.params for option in parameter.opts if option.startswith("--")]
        assert [word for word in [f"drift {name}", *options] if word not in page] == []

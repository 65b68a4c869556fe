"""Reads a monitor's YAML file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from drift_tasks.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
_SPELLING_ADVICE = " Indent with spaces, and put 'single quotes' around a value that holds *, %, @, \\ or a colon."


class _Loader(yaml.CSafeLoader):
    """Keeps names such as `no`, `010` and `2026-01-01` as text, and refuses a key given twice."""

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        return int(node.value) if re.fullmatch(r"-?(0|[1-9]\d{0,17})", node.value) else node.value

    def construct_yaml_bool(self, node: yaml.ScalarNode) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_yaml_bool)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes for a monitor")
        settings = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        advice = _SPELLING_ADVICE if isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError) else ""
        if advice and "\N{NO-BREAK SPACE}".encode() in file.read_bytes():
            advice = " The file holds no-break spaces, as text copied from a page often does; use plain ones."
        raise ConfigError(f"{file.name}{line}: {problem}.{advice}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file.name} is not UTF-8 or UTF-16 text") from None
    except ConfigError:
        raise
    except ValueError as error:  # such as !!float with a word
        raise ConfigError(f"{file.name}: {error}") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"{file.name} must hold keys such as name, source, timestamp and reference")
    _refuse_endless_aliases(settings, file)
    return {key: value for key, value in settings.items() if value is not None}  # as when its lines are commented out


def readable_parts(file: Path) -> dict[str, Any]:
    """The top-level keys of a file that can each be read alone, and its name as far as it can be made out."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            text = lines.read(MAX_BYTES)
    except OSError:
        return {}
    name = re.search(r"""^\s?name\s*[:=]\s*["']?(\w[\w.-]*)""", text, re.MULTILINE)
    parts = {"name": name[1]} if name else {}
    for block in re.split(r"^(?=\w+\s*:)", text, flags=re.MULTILINE):
        for attempt in (block.partition("\n")[0], block):  # the line after a sound one may be the broken one
            with suppress(yaml.YAMLError, ValueError, AttributeError):
                parts |= {key: value for key, value in yaml.load(attempt, _Loader).items() if value is not None}
    return parts


def _refuse_endless_aliases(settings: dict[str, Any], file: Path) -> None:
    pending: list[Any] = [settings]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
    raise ConfigError(f"{file.name} holds more than the limit of {MAX_VALUES:,} values")

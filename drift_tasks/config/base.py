"""What all settings share: they are immutable, and unknown keys are refused with the nearest right name."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from drift_tasks.errors import suggestion


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str | int])]


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _parse_duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    if str(value) == "0":
        return timedelta(0)
    if match := re.fullmatch(r"(\d{1,4})\s*(s|m(?!o|s)|h|d|w)[a-z]*", str(value).strip().lower()):
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    raise ValueError("write a duration such as 45m, 12h, 30d or 4w")


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write one such as Europe/Berlin") from None
    return name


def _check_conn_id(name: str) -> str:
    if re.search(r"://|[=@]", name):  # not quoted, since it may hold a password
        raise ValueError("write the name of an Airflow connection here, not a URL or a connection string")
    return name


Duration = Annotated[timedelta, BeforeValidator(_parse_duration, json_schema_input_type=str)]
Timezone = Annotated[str, AfterValidator(_check_timezone)]
ConnId = Annotated[str, AfterValidator(_check_conn_id)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="allow",  # refused below, where the right names are known
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # the input may be a URL with a password
        use_attribute_docstrings=True,
        json_schema_extra={"additionalProperties": False},
    )

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any, validate: Any) -> Any:
        if isinstance(data, cls):
            return validate(data)
        if not isinstance(data, dict):
            raise ValueError(f"write it as keys and values, as in {{{next(iter(cls.model_fields))}: …}}")
        unknown = [key for key in data if key not in cls.model_fields]
        if not unknown:
            return validate(data)
        problems = [_about_unknown(str(key), cls.model_fields) for key in unknown]
        try:
            validate({key: value for key, value in data.items() if key not in unknown})
        except ValidationError as error:
            problems += problems_in(error)
        raise ValueError("\n".join(problems))


def _about_unknown(key: str, known: Iterable[str]) -> str:
    if re.fullmatch(r"[\w .-]*", key):
        return f"unknown key {key!r}.{suggestion(key, known)}"
    # Not quoted: it may be a piece of a URL with a password.
    return "a key is not a word. Put a space after each key's colon, and quotes around a value that holds a comma."


def problems_in(error: ValidationError) -> list[str]:
    """One line for each problem, led by the key it is under."""
    problems = []
    for item in error.errors():
        place = ".".join(str(part) for part in item["loc"])
        for line in item["msg"].removeprefix("Value error, ").splitlines():
            problems.append(f"{place}: {line}" if place else line)
    return problems

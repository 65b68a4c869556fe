"""What all settings share: they are immutable, and unknown keys are refused with the nearest right name."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from drift_tasks.errors import suggestion


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str | int])]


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

"""Keeps secrets out of the error messages that are stored and sent."""

import re

from drift_tasks.personal import without_contacts

_LONGEST = 1000
_SECRETS = [
    re.compile(r"(\w://[^\s:/]*:)\S+(?=@)"),  # the password in a URL
    re.compile(r"(https?://[^\s/?]+[/?])[^\s'\"]+"),  # a webhook's path is its password
    re.compile(r"(\w://[^\s?]+\?)[^\s'\"]*=[^\s'\"]*"),  # a signature
    re.compile(r"(url: /)\S+"),  # as urllib3 quotes that path
    re.compile(r"((?:password|passwd|pwd|secret|token|api_?key)\w*['\"]?\s*[=:]\s*)('[^']*'|\"[^\"]*\"|\S+)", re.I),
    re.compile(r"((?:Bearer|Basic) )[\w.~+/=-]{8,}"),
]


def scrub(message: str) -> str:
    """The start of the message, without passwords, tokens, the paths of web addresses and people's contacts."""
    message = message[: 10 * _LONGEST].replace("\0", "")
    for secret in _SECRETS:
        message = secret.sub(r"\1***", message)
    return without_contacts(message[: 2 * _LONGEST])[:_LONGEST]

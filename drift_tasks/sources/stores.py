"""Local folders and object stores, through fsspec."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import fsspec

from drift_tasks.errors import ConfigError


def open_store(url: str, options: Mapping[str, Any] | None) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and the path within it."""
    try:
        # An instance of its own: a shared one remembers listings, and would miss the files that came since.
        return fsspec.core.url_to_fs(url, **{**(options or {}), "skip_instance_cache": True})
    except (ImportError, ValueError, TypeError) as error:
        raise ConfigError(f"{shown(url)} cannot be opened: {shown(str(error))}") from None


def shown(url: str) -> str:
    """A URL without its password or signature."""
    return re.sub(r"(://[^?]*)\?[^?]*=.*", r"\1", re.sub(r"(://[^/:@]*:).*@", r"\1***@", url))


def secrets_in(url: str) -> list[str]:
    """The password and the signature of a URL, in each spelling that a library may quote."""
    query = url.partition("?")[2] if "://" in url and "=" in url.partition("?")[2] else ""
    found = [query, *re.findall(r"://[^/:@]*:(.+)@", url), *(value for _, value in parse_qsl(query) if len(value) > 11)]
    spellings = {spelling for secret in found for spelling in (secret, unquote(secret), quote(secret, safe=""))}
    return sorted(spellings - {""}, key=len, reverse=True)

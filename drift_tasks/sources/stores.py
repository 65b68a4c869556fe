"""Local folders and object stores, through fsspec."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import fsspec

from drift_tasks.errors import ConfigError

_AZURE_KEYS = ("account_name", "account_key", "sas_token", "tenant_id", "client_id", "client_secret")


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


def object_store_options(store: fsspec.AbstractFileSystem, is_given: bool) -> dict[str, str] | None:
    """A file system's credentials as Delta's library takes them. It never looks for others if some were given."""
    if not is_given:
        return None
    if "s3" in store.protocol:
        from fsspec.asyn import sync

        client = store.s3
        # Whichever way the session came by them, as by assuming a role.
        credentials = client._request_signer._credentials
        frozen = credentials and sync(store.loop, credentials.get_frozen_credentials)
        is_amazons = client.meta.endpoint_url.endswith((".amazonaws.com", ".amazonaws.com.cn"))
        options = {
            "aws_access_key_id": frozen and frozen.access_key,
            "aws_secret_access_key": frozen and frozen.secret_key,
            "aws_session_token": frozen and frozen.token,
            "aws_skip_signature": None if frozen else "true",
            "aws_region": client.meta.region_name.replace("aws-global", "us-east-1"),
            "aws_endpoint_url": None if is_amazons else client.meta.endpoint_url,
            "aws_allow_http": "true" if client.meta.endpoint_url.startswith("http:") else None,
        }
        return {name: value for name, value in options.items() if value}
    given = {name: value for name, value in store.storage_options.items() if name in _AZURE_KEYS and value}
    if "abfs" in store.protocol and given.keys() & {"account_key", "sas_token", "client_secret"}:
        return given
    raise ConfigError(
        "Delta's library cannot take this connection's credentials. It takes those of S3, and Azure's keys, SAS tokens "
        "and client secrets. Leave out conn_id to use the worker's own, or read the table through SQL."
    )

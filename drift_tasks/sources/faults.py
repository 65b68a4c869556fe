"""Tells the faults of a database or a catalog that last from those that a retry may cure."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from drift_tasks.errors import ConfigError
from drift_tasks.personal import without_contacts

# Drivers agree on no error class, and Postgres gives no code for a failed connection.
_LASTING_WORDS = re.compile(
    "authentication failed|no password supplied|no pg_hba.conf entry|does(n't| not) exist|permission denied"
    "|access denied|no such (table|column|function)|syntax|unrecognized token|incomplete input"
    r"|unknown (column|database)|invalid (connection option|\w+ value|access token|_grant)|incorrect username"
    "|jwt token is invalid|unauthorized|forbidden|(error|status.code=?) ?40[13]|(table_or_view|schema)_not_found"
    "|unresolved_column|ambiguous column|not a (valid duckdb )?database|unable to open|malformed|readonly"
    r"|\]: ERROR: +(?!cancel|deadlock|could not|out of|terminat)|'C': '(28|3D|42)",
    re.IGNORECASE,
)
_LASTING_STATES = ("0A", "21", "22", "25006", "28", "3D", "3F", "42", "54")
_LASTING_CLASSES = {
    *("ProgrammingError", "DataError", "NotSupportedError"),  # of every DB-API
    *("TrinoUserError", "TrinoAuthError"),
    *("BadRequest", "Unauthorized", "NotFound", "DefaultCredentialsError", "MalformedError"),  # Google's
    *("NoSuchTableError", "NoSuchNamespaceError", "NoSuchPropertyException", "NotInstalledError"),  # Iceberg's
    *("BadRequestError", "UnauthorizedError", "ForbiddenError", "OAuthError"),  # of its REST catalogs
}
_PASSING_WORDS = re.compile("rate ?limit|too many|lock wait|(token|session).{0,20}expired", re.IGNORECASE)
_SECRET_KEY = re.compile("pass|secret|token|private|keyfile_dict|credential", re.IGNORECASE)


def explained(error: BaseException, what: str, secrets: Iterable[str]) -> ConfigError | ConnectionError:
    """The driver's words without the query and the secrets, as an error that is retried only if that may help."""
    error = getattr(error, "orig", error)  # within SQLAlchemy's
    reason = " ".join(re.split(r"\nLINE|Query was:|== SQL", str(error))[0].split())
    state = getattr(error, "sqlstate", None)
    classes = {kind.__name__ for kind in type(error).__mro__}
    if isinstance(state, str) and state[:2] not in ("08", "HY", "n/"):
        is_lasting = state.startswith(_LASTING_STATES)
    else:
        is_lasting = bool(_LASTING_WORDS.search(reason) or classes & _LASTING_CLASSES)
    # Those of a hook that finds its connection's settings wrong. Arrow's, while rows stream, are ValueErrors too.
    is_lasting |= type(error).__name__ in ("AirflowException", "ValueError", "TypeError", "FileNotFoundError")
    is_lasting |= isinstance(error, ImportError)
    for secret in sorted(secrets, key=len, reverse=True):
        reason = reason.replace(" ".join(secret.split()), "***")
    return (ConfigError if is_lasting and not _PASSING_WORDS.search(reason) else ConnectionError)(
        f"{what} cannot be read: {without_contacts(reason[:500]) or type(error).__name__}"
    )


def secrets_among(extra: Any, is_secret: bool = False) -> Iterator[str]:
    """The values of a connection's extras whose keys mark them as secret."""
    if isinstance(extra, dict):
        for key, value in extra.items():
            yield from secrets_among(value, bool(_SECRET_KEY.search(key)))
    elif is_secret and isinstance(extra, str) and len(extra) > 3:
        yield extra
        with suppress(ValueError):  # as Google's key file is
            yield from secrets_among(json.loads(extra))

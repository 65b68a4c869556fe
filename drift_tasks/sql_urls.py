"""Database URLs as people write them. No error quotes one, since it may hold a password."""

import re

import sqlalchemy as sa

from drift_tasks.errors import ConfigError


def parse_url(address: str | sa.URL, whose: str) -> sa.URL:
    """Postgres gets the driver that we install, and a limit on the time to connect."""
    # The rest of such a password would be taken for the host, which a connection error quotes.
    if isinstance(address, str) and re.match(r"[^:]*://[^:/]*:[^@]*@[^?]*@", address):
        raise ConfigError(f"{whose} URL has an @ in its password; write that as %40")
    try:
        url = sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        raise ConfigError(f"{whose} URL cannot be read; write one such as postgresql://user@host/database") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "30", **url.query})
    return url

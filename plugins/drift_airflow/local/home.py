"""The files of a local Airflow home: its settings and its login."""

import base64
import fcntl
import json
import secrets
from collections.abc import Mapping
from configparser import ConfigParser
from pathlib import Path
from typing import TextIO

from drift_tasks.errors import ConfigError

USER = "admin"
LOGIN_FILE = "login.json"


def claim(home: Path) -> str:
    """Make the folder a local Airflow home, or check that it is one, and return its password."""
    login = home / LOGIN_FILE
    if not login.exists():
        if (home / "airflow.cfg").exists():
            raise ConfigError(f"{home} is the home of another Airflow, whose settings would be lost. Use a new folder.")
        home.mkdir(parents=True, exist_ok=True)
        login.touch(mode=0o600)
        login.write_text(json.dumps({USER: secrets.token_hex(8)}))
    return json.loads(login.read_text())[USER]


def lock(home: Path) -> TextIO:
    """Keep a second set of servers out of the home until the returned file is closed."""
    file = (home / "running.lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise ConfigError(f"an Airflow is already running in {home}. Stop it, or use another folder.") from None
    return file


def write_settings(home: Path, settings: Mapping[str, object]) -> None:
    """Lay the settings over airflow.cfg, so that `AIRFLOW_HOME=<home> airflow …` reaches the same installation."""
    config = ConfigParser(interpolation=None)
    config.read_dict(_by_section(_new_keys()))
    config.read(home / "airflow.cfg")  # keys that are already there go on decrypting stored connections
    config.read_dict(_by_section(settings))
    for name in (name for name, value in settings.items() if value is None):
        config.remove_option(*name.rsplit(".", 1))
    (home / "airflow.cfg").touch(mode=0o600)
    with (home / "airflow.cfg").open("w") as file:
        config.write(file)


def _new_keys() -> dict[str, str]:
    return {
        "core.fernet_key": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        "api.secret_key": secrets.token_hex(32),
        "api_auth.jwt_secret": secrets.token_hex(64),
    }


def _by_section(settings: Mapping[str, object]) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for name, value in settings.items():
        section, option = name.rsplit(".", 1)
        sections.setdefault(section, {})[option] = str(value).replace("%", "%%")  # Airflow interpolates %
    return sections

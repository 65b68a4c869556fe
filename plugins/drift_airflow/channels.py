"""Turns callbacks and a monitor's `alerts` settings into the named channels that the outbox delivers to."""

import asyncio
import copy
import hashlib
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from email.utils import getaddresses
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseNotifier

from drift_airflow import senders
from drift_airflow.connections import find_connection
from drift_tasks.config.alerts import Alerts
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.alerts import Digest
    from drift_tasks.alerts.delivery import Channel

Callback = Callable[[Any], object]
Callbacks = Callback | Sequence[Callback] | None

_PROVIDERS = {"email": "smtp", "slack": "slack", "webhook": "http", "pagerduty": "pagerduty", "teams": "http"}
_ADDRESS_FIELDS = ("to", "cc", "bcc")


def as_list(callbacks: Callbacks, argument: str) -> list[Callback]:
    listed: list[Any] = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks] if callbacks else []
    if not all(callable(callback) and not isinstance(callback, type) for callback in listed):
        raise ConfigError(f"{argument} takes a function, an instance of a notifier, or a list of them")
    return listed


def callback_channels(callbacks: Sequence[Callback], argument: str, context: Mapping[str, Any]) -> dict[str, "Channel"]:
    """Named after the function or class, so that adding a callback to the list leaves the others their queues."""
    channels: dict[str, Channel] = {}
    seen: Counter[str] = Counter()
    for callback in callbacks:
        name = f"{argument} {getattr(callback, '__name__', type(callback).__name__)}"
        seen[name] += 1
        name = name if seen[name] == 1 else f"{name} {seen[name]}"
        if copies := _one_for_each_recipient(callback):
            channels |= {_queue_name(name, to): partial(_call, one, context) for to, one in copies.items()}
        else:
            channels[name] = partial(_call, callback, context)
    return channels


def configured_channels(alerts: Alerts) -> dict[str, "Channel"]:
    channels: dict[str, Channel] = {}
    if email := alerts.email:
        channels = {_queue_name("email", to): partial(senders.send_email, email, to) for to in _addresses(email.to)}
    if alerts.slack:
        channels["slack"] = partial(senders.send_slack, alerts.slack)
    if alerts.webhook:
        channels["webhook"] = partial(senders.send_webhook, alerts.webhook)
    if alerts.pagerduty:
        channels["pagerduty"] = partial(senders.send_pagerduty, alerts.pagerduty)
    if alerts.teams:
        channels["teams"] = partial(senders.send_teams, alerts.teams)
    return channels


def check_configured_channels(alerts: Alerts) -> None:
    """Find a missing provider or connection on a quiet day, not when there is something to say."""
    problems = []
    for key, provider in _PROVIDERS.items():
        if target := getattr(alerts, key):
            try:
                import_module(f"airflow.providers.{provider}")
                find_connection(target.conn_id)
            except ImportError:
                problems.append(f"alerts.{key} needs the package apache-airflow-providers-{provider}")
            except ConfigError as error:
                problems.append(f"alerts.{key}: {error}")
    if problems:
        raise ConfigError(*problems)


def _call(callback: Callback, context: Mapping[str, Any], digest: "Digest") -> None:
    if isinstance(callback, BaseNotifier):
        callback = copy.copy(callback)  # calling a notifier replaces its templates with their output
        _fill_in_mail(callback, digest)
    # The digest is a value in the context and never part of a template, so Jinja does not evaluate users' data.
    result = callback({**context, "drift": digest})
    if inspect.iscoroutine(result):
        asyncio.run(result)


def _fill_in_mail(notifier: BaseNotifier, digest: "Digest") -> None:
    """Left to itself, a mail notifier with no text would describe the task and not the drift."""
    for field, template in (("subject", "{{ drift.subject }}"), ("html_content", "{{ drift.html }}")):
        if field in notifier.template_fields and getattr(notifier, field) is None:
            setattr(notifier, field, template)
    if hasattr(notifier, "custom_headers"):
        notifier.custom_headers = {"Message-ID": senders.message_id(digest), **(notifier.custom_headers or {})}


def _one_for_each_recipient(callback: Any) -> dict[str, Callback]:
    """Copies of an SmtpNotifier, which would not notice that only some of its recipients were refused."""
    if not all(hasattr(callback, field) for field in ("smtp_conn_id", *_ADDRESS_FIELDS)):
        return {}
    given = [value for field in _ADDRESS_FIELDS if (value := getattr(callback, field))]
    written = [text for value in given for text in ([value] if isinstance(value, str) else value)]
    if any("{" in text for text in written):  # a template may stand for any number of them
        return {}
    copies = {to: copy.copy(callback) for to in _addresses(written)}
    for to, one in copies.items():
        one.to, one.cc, one.bcc = to, None, None
    return copies


def _addresses(written: Sequence[str]) -> list[str]:
    return list(
        dict.fromkeys(address for _, address in getaddresses([text.replace(";", ",") for text in written]) if address)
    )


def _queue_name(channel: str, address: str) -> str:
    from drift_tasks.alerts.delivery import TO

    return channel + TO + hashlib.sha256(address.lower().encode()).hexdigest()[:8]

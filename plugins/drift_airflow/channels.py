"""Turns callbacks and a monitor's `alerts` settings into the named channels that the outbox delivers to."""

import asyncio
import copy
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseNotifier

from drift_airflow.connections import find_connection
from drift_tasks.config.alerts import Alerts, Email, Slack, Webhook
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.alerts import Digest
    from drift_tasks.alerts.delivery import Channel

Callback = Callable[[Any], object]
Callbacks = Callback | Sequence[Callback] | None

_WEBHOOK_TIMEOUT_SECONDS = 30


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
        channels[name if seen[name] == 1 else f"{name} {seen[name]}"] = partial(_call, callback, context)
    return channels


def configured_channels(alerts: Alerts) -> dict[str, "Channel"]:
    return {key: partial(send, target) for key, (_, send) in _SENDERS.items() if (target := getattr(alerts, key))}


def check_configured_channels(alerts: Alerts) -> None:
    """Find a missing provider or connection on a quiet day, not when there is something to say."""
    problems = []
    for key, (provider, _) in _SENDERS.items():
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
        _fill_in_mail(callback)
    # The digest is a value in the context and never part of a template, so Jinja does not evaluate users' data.
    result = callback({**context, "drift": digest})
    if inspect.iscoroutine(result):
        asyncio.run(result)


def _fill_in_mail(notifier: BaseNotifier) -> None:
    """Left to itself, a mail notifier with no text would describe the task and not the drift."""
    for field, template in (("subject", "{{ drift.subject }}"), ("html_content", "{{ drift.html }}")):
        if field in notifier.template_fields and getattr(notifier, field) is None:
            setattr(notifier, field, template)


def _send_email(email: Email, digest: "Digest") -> None:
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    notifier = SmtpNotifier(smtp_conn_id=email.conn_id, to=email.to, subject=digest.subject, html_content=digest.html)
    notifier.notify({})  # unlike a call, this renders nothing


def _send_slack(slack: Slack, digest: "Digest") -> None:
    from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook

    SlackWebhookHook(slack_webhook_conn_id=slack.conn_id).send_dict(digest.slack)


def _send_webhook(webhook: Webhook, digest: "Digest") -> None:
    from airflow.providers.http.hooks.http import HttpHook

    timeout = find_connection(webhook.conn_id).extra_dejson.get("timeout", _WEBHOOK_TIMEOUT_SECONDS)
    hook = HttpHook("POST", webhook.conn_id)
    hook.run(webhook.endpoint, json=digest.to_dict(), extra_options={"timeout": float(timeout)})


_SENDERS: dict[str, tuple[str, Callable[[Any, "Digest"], None]]] = {
    "email": ("smtp", _send_email),
    "slack": ("slack", _send_slack),
    "webhook": ("http", _send_webhook),
}

"""Sends a digest through Airflow's connections. A function returns only if the other side has taken the message."""

import re
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from typing import TYPE_CHECKING, Any

from drift_airflow.connections import find_connection
from drift_tasks.config.alerts import Email, Slack, Webhook
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.alerts import Digest

_WEBHOOK_TIMEOUT_SECONDS = 30


def message_id(digest: "Digest") -> str:
    """The same for every copy, so that a mailbox keeps only one."""
    return f"<{digest.id}@drift.invalid>"


def send_email(email: Email, recipient: str, digest: "Digest") -> None:
    """To one recipient: a server that refuses only some of several counts that as a success."""
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["Subject"], mail["To"] = digest.subject, ", ".join(email.to).replace(";", ",")
    mail["Date"], mail["Message-ID"] = formatdate(localtime=True), message_id(digest)
    mail.set_content(digest.text)
    mail.add_alternative(digest.html, subtype="html")
    with SmtpHook(smtp_conn_id=email.conn_id) as hook:
        if not hook.from_email:
            raise ConfigError(f"the connection {email.conn_id!r} needs from_email")
        mail["From"] = hook.from_email
        # The hook's own method has no plain-text part, and sends again when an answer is slow.
        client: Any = hook._smtp_client
        client.send_message(mail, parseaddr(hook.from_email)[1], [recipient])


def send_slack(slack: Slack, digest: "Digest") -> None:
    from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook

    answer = SlackWebhookHook(slack_webhook_conn_id=slack.conn_id).send_dict(digest.slack)
    # Slack says "ok", and those that imitate it say that, nothing or JSON. Its client follows redirects unasked.
    if not re.fullmatch(r"(?is)\s*(ok|\{.*\})?\s*", answer.body or ""):
        raise ConnectionError("the answer is not Slack's; a proxy or a login page may be in the way")


def send_webhook(webhook: Webhook, digest: "Digest") -> None:
    from airflow.providers.http.hooks.http import HttpHook

    timeout = find_connection(webhook.conn_id).extra_dejson.get("timeout", _WEBHOOK_TIMEOUT_SECONDS)
    options = {"timeout": float(timeout), "allow_redirects": False, "check_response": False}
    answer = HttpHook("POST", webhook.conn_id).run(webhook.endpoint, json=digest.to_dict(), extra_options=options)
    if answer.status_code >= 300:
        advice = ". A redirect is not followed; give the connection the final address" if answer.is_redirect else ""
        raise ConnectionError(f"the webhook answered {answer.status_code} {answer.reason}{advice}")

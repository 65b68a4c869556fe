"""Sends a digest through Airflow's connections. A function returns only if the other side has taken the message."""

import json
import re
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from typing import TYPE_CHECKING, Any

from drift_airflow.connections import find_connection
from drift_tasks.config.alerts import Email, PagerDuty, Slack, Teams, Webhook
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.alerts import Digest

_WEBHOOK_TIMEOUT_SECONDS = 30
_PAGES_AN_ITEM = 10  # one cause may open an incident in each of hundreds of columns
_TEAMS_TEXT_BYTES = 20_000  # a message may have 28 kB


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


def send_pagerduty(pagerduty: PagerDuty, digest: "Digest") -> None:
    """One alert for each incident, resolved when that ends. PagerDuty drops repeats by their key."""
    from airflow.providers.pagerduty.hooks.pagerduty_events import PagerdutyEventsHook

    hook = PagerdutyEventsHook(pagerduty_events_conn_id=pagerduty.conn_id)
    ended = [*digest.ended, *(key for item in digest.items if item.state == "resolved" for key in item.incidents)]
    triggered = set()
    for item in (item for item in digest.items if item.state != "resolved"):
        one = digest.model_copy(update={"items": [item]})
        keys = item.incidents[:_PAGES_AN_ITEM] or ["broken" if item.kind == "broken" else digest.id]
        triggered.update(keys)
        for key in keys:
            hook.send_event(
                one.subject,
                pagerduty.severity,
                source=digest.monitor,
                dedup_key=f"{digest.monitor}/{key}",
                custom_details={"when": item.when, "findings": item.lines, "commands": digest.commands},
                group=f"{digest.monitor}/{keys[0]}",
                class_type=item.kind,
                links=[{"href": url, "text": "Charts"} for url in [item.url or digest.url] if url],
            )
    for key in (key for key in dict.fromkeys(ended) if key not in triggered):
        hook.send_event("Resolved", "info", action="resolve", dedup_key=f"{digest.monitor}/{key}")


def send_teams(teams: Teams, digest: "Digest") -> None:
    from airflow.providers.http.hooks.http import HttpHook
    from requests import RequestException

    hook, connection = HttpHook("POST", teams.conn_id), find_connection(teams.conn_id)
    with hook.get_conn() as session:
        url = connection.password if connection.password and "://" in connection.password else hook.base_url
        try:
            answer = session.post(
                url, json=_teams_card(digest), timeout=_WEBHOOK_TIMEOUT_SECONDS, allow_redirects=False
            )
        except RequestException as error:  # its words quote the URL, which is the secret
            raise ConnectionError(f"Teams cannot be reached: {type(error).__name__}") from None
    if answer.status_code >= 300:
        raise ConnectionError(f"Teams answered {answer.status_code} {answer.reason}")


def _teams_card(digest: "Digest") -> dict[str, Any]:
    """An Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown."""

    def block(text: str, **style: str) -> dict[str, Any]:
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

    body, room = [block(digest.subject, weight="Bolder")], _TEAMS_TEXT_BYTES
    for line in filter(None, digest.text.splitlines()[1:]):
        if (room := room - len(json.dumps(block(line)))) < 0:
            body.append(block("…"))
            break
        body.append(block(line))
    links = {"Open the incident": digest.items[0].url, "Open the charts": digest.url}
    actions = [{"type": "Action.OpenUrl", "title": title, "url": url} for title, url in links.items() if url]
    card = {"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body, "actions": actions}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }

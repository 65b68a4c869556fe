"""What looks as if it identifies a person, by its spelling or by its column's name."""

import re

HIDDEN = "(hidden)"

_EMAIL = r"[\w.+%'-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d]{2,}"
_PHONE = r"\+\d[\d ()./-]{7,}\d|(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b"
_CONTACT = re.compile(f"{_EMAIL}|{_PHONE}")
_IDENTIFYING = re.compile(
    "|".join(
        [
            _EMAIL,
            _PHONE,
            r"\b\d{3}-\d\d-\d{4}\b",  # a social security number
            r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,}",  # an IBAN
            r"\b[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\b",  # a UUID, or a hash of something
            r"^(?:\d{1,3}\.){3}\d{1,3}$|^(?:[0-9a-fA-F]{0,4}:){5,7}[0-9a-fA-F]{1,4}$",  # an IP or MAC address
            # A phone, card or account number, but no date and no range of amounts.
            r"^(?!\d{4}-\d\d-\d\d|\d+ ?- ?\d+000$)(?:\d[ ()/-]{0,2}){9,}$",
        ]
    )
)
_LONGEST_READ = 500

_SOMEONE = "customer|client|user|patient|employee|person|member|applicant|borrower|driver|owner|holder|sender|recipient"
_PERSONAL_COLUMN = re.compile(
    r"(^| )(e ?mail|(tele|cell|mobile )?phone|mobile|tel|fax|msisdn|ssn|iban|passport|imei|ip|address|addr|street"
    rf"|contact|login|surname|(first|last|full|given|family|nick) ?name|({_SOMEONE}) ?(name)?"
    r"|(account|card|tax) ?(id|no|number))"
    r"( ?(id|no|nr|num|number|hash|key|\d))?$|^name$"
)


def identifies(value: str) -> bool:
    return bool(_IDENTIFYING.search(value[:_LONGEST_READ]))


def names_people(column: str) -> bool:
    """Such as `email`, `billingPhone` or `customer_id`; not `customer_age` or `email_domain`."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", column).strip().lower()
    return bool(_PERSONAL_COLUMN.search(words))


def quoted(cell: object) -> str:
    """A cell for an error about that cell. In a row that has slipped, it may come from any column."""
    text = str(cell)
    return "a value that looks personal" if identifies(text) else repr(text[:40])


def without_contacts(text: str) -> str:
    """Other programs' words, without e-mail addresses and phone numbers."""
    return _CONTACT.sub(HIDDEN, text)

"""Turns a column of dates, times, epoch numbers or text into moments in UTC."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.buffers import as_arrow, as_mask, as_numpy
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.personal import quoted

ZONED = pa.timestamp("us", "UTC")
NAIVE = pa.timestamp("us")
MICROSECONDS = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
# 1980 to 2100. Within these years a number fits one unit at most, and no date written as digits fits any.
EPOCH_GUESS = (315_532_800e6, 4_102_444_800e6)
_EPOCH_LIMIT = 253_402_300_800e6  # the year 10000
_QUARTER_HOUR = 900_000_000
_EXCEL_1970 = 25_569
_NUMBER_FORMATS = [*MICROSECONDS, "excel"]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    **dict.fromkeys("bB", rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*\.?"),
    **dict.fromkeys("aA", r"[a-z]+"),
    **dict.fromkeys("HI", r"(?P<hour>\d\d?)"),
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": r"(?P<fraction>\d{1,6})\d*",
    "p": r"(?P<half>[ap])\.?m\.?",
    **dict.fromkeys("zZ", r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?)"),
    "%": "%",
}
_TIME = r"(?:(?:[t\s,_]+|\sat\s)%H(?::%M(?::%S(?:[.,]%f)?)?)?\s*(?:%p)?)?\s*%z"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY = r"%d(?:st|nd|rd|th|\.)?"
_ISO = r"%Y-%m-%d" + _TIME
_SPELLINGS = [
    _ISO,
    r"%Y[/.年년]\s?%m[/.月월]\s?%d[.日일]?" + _TIME,
    r"%Y(?P<month>\d\d)(?P<day>\d\d)(?:[t\s_]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?(?:\.%f)?%z)?",
    r"%d\.\s?%m\.\s?%Y" + _TIME,  # no country puts the month first between dots
    _WEEKDAY + _DAY + r"[\s/-]?%b[\s,/-]*%Y" + _TIME,
    _WEEKDAY + r"%b[\s/-]" + _DAY + r"[\s,/-]+%Y" + _TIME,
]
_EITHER_ORDER = r"^\s*(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d{4}"
_NO_TIME = r"^(|-|\\n|n/?a|#n/a|nan|nat|null|none|0000-00-00.*)$"


def parse_timestamps(
    column: pa.Array | pa.ChunkedArray,
    name: str,
    timezone: str = "UTC",
    format: str | None = None,
    *,
    day_first: bool | None = None,
) -> pa.Array | pa.ChunkedArray:
    """The column as timestamp[us, UTC], chunked if it was, with its nulls kept.

    A time without an offset is local to `timezone`. One that the clock skips is the moment of the change, and one
    that it repeats is the first of the two. Each value is read by itself, but for dates such as 01/09/2026: their
    order comes from `format`, else `day_first`, else the whole of `column`. So a caller that holds only a part of a
    column passes what `find_day_first` says of the whole.
    """
    if column.type == ZONED:
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_parse(column.combine_chunks(), name, timezone, format, day_first)])
    return _parse(column, name, timezone, format, day_first)


def has_day_and_month(column: pa.Array) -> bool:
    """Whether the column holds dates such as 01/09/2026, which countries read in different orders."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary
    if not is_text(column.type):
        return False
    return bool(pc.any(pc.match_substring_regex(column.cast(pa.large_string()), _EITHER_ORDER)).as_py())


def find_day_first(column: pa.Array) -> bool | None:
    """Whether the day comes first, by the first date such as 13/09/2026 that shows it."""
    first, second = _leading_numbers(column)
    telling = np.flatnonzero((first > 12) != (second > 12))
    return bool(first[telling[0]] > 12) if len(telling) else None


def by_quarter_hour(times: pa.Array, weights: pa.Array | None = None) -> dict[int, int]:
    """How many times each quarter of an hour has, by its start in microseconds. Every zone's days begin on one."""
    starts, places = np.unique(as_numpy(times, np.int64) // _QUARTER_HOUR * _QUARTER_HOUR, return_inverse=True)
    counts = np.bincount(places, None if weights is None else as_numpy(weights.cast(pa.int64()), np.int64))
    return dict(zip(starts.tolist(), counts.astype(int).tolist(), strict=True))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _parse(array: pa.Array, name: str, timezone: str, format: str | None, day_first: bool | None) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), ZONED)
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _parse(array.dictionary_decode(), name, timezone, format, day_first)
    if pa.types.is_timestamp(kind) and kind.tz:
        return array.cast(ZONED, safe=False)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _localize(array.cast(NAIVE, safe=False), timezone)
    if is_text(kind):
        return _from_text(array.cast(pa.large_string()), name, timezone, format, day_first)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _from_numbers(array, name, timezone, format)
    raise DataError(f"the timestamp column {name!r} holds {kind}, not dates, times, epoch numbers or text")


def _localize(naive: pa.Array, timezone: str) -> pa.Array:
    if timezone != "UTC":
        naive = pc.assume_timezone(naive, timezone, ambiguous="earliest", nonexistent="latest")
    return naive.cast(ZONED)


def _from_numbers(array: pa.Array, name: str, timezone: str, format: str | None) -> pa.Array:
    numbers = as_numpy(array.cast(pa.float64(), safe=False), np.float64)
    present = as_mask(array.is_valid()) & ~np.isnan(numbers)
    numbers = np.where(present, numbers, 0)
    if format == "excel":
        if (wrong := present & ((numbers < 61) | (numbers > 2_958_465))).any():
            raise _unreadable(name, array[int(wrong.argmax())].as_py(), format)
        millis = np.rint((numbers - _EXCEL_1970) * 86_400_000).astype(np.int64)
        return _localize(as_arrow(millis * 1000, present).cast(NAIVE), timezone)
    scale = np.zeros(len(array))
    low, high = EPOCH_GUESS if format is None else (-_EPOCH_LIMIT / 5, _EPOCH_LIMIT)
    for unit, factor in MICROSECONDS.items():
        if format in (None, unit):
            scale[(numbers >= low / factor) & (numbers < high / factor)] = factor
    is_epoch = present & (scale > 0)
    micros = np.rint(np.where(is_epoch, numbers, 0) * scale).astype(np.int64)
    if array.type == pa.int64():  # a float cannot hold nanoseconds exactly
        micros = np.where(scale < 1, as_numpy(array, np.int64) // 1000, micros)
    moments = as_arrow(micros, is_epoch).cast(ZONED)
    others = present & ~is_epoch
    if not others.any():
        return moments
    wrong = others & ((numbers != np.floor(numbers)) | (np.abs(numbers) > 1e15) | (format in MICROSECONDS))
    if wrong.any():
        raise _unreadable(name, array[int(wrong.argmax())].as_py(), format)
    digits = as_arrow(np.where(others, numbers, 0).astype(np.int64), others).cast(pa.large_string())  # 20260109
    if format and "%" in format:  # 09012026 loses its zero as a number
        digits = pc.utf8_lpad(digits, len(format) + 2 * format.count("%Y"), "0")
    return pc.coalesce(moments, _from_text(digits, name, timezone, format, None, numbers=False))


def _from_text(
    text: pa.Array, name: str, timezone: str, format: str | None, day_first: bool | None, numbers: bool = True
) -> pa.Array:
    if format is None:
        # The first value picks the cast: one that fails costs as much as one that succeeds, many times over.
        sample = text.drop_null()[:1]
        for kind in (NAIVE, ZONED):
            with suppress(pa.ArrowInvalid):
                sample.cast(kind)
                return _localize(text.cast(kind), timezone) if kind == NAIVE else text.cast(kind)
    encoded = text.dictionary_encode()
    values = pc.utf8_trim_whitespace(pc.replace_substring_regex(encoded.dictionary, r"\p{Zs}", " "))
    lowered = pc.utf8_lower(values)
    left = ~as_mask(pc.match_substring_regex(lowered, _NO_TIME))
    moments = pa.nulls(len(values), ZONED)
    if numbers and (format is None or format in _NUMBER_FORMATS):
        for pattern, kind in ((r"^-?\d{1,18}$|^[1-8]\d{18}$", pa.int64()), (r"^-?\d+\.\d*(e\+?\d+)?$", pa.float64())):
            found = pc.match_substring_regex(lowered, pattern)
            parsed = pc.if_else(found, lowered, pa.nulls(len(values), lowered.type)).cast(kind)
            moments = pc.coalesce(moments, _parse(parsed, name, timezone, format, None))
            left &= ~as_mask(found)
    for spelling in _spellings(values, name, format, day_first):
        if not left.any():
            break
        fields = pc.extract_regex(lowered, "^" + re.sub("%(.)", lambda match: _DIRECTIVES[match[1]], spelling) + "$")
        found = as_mask(fields.is_valid()) & left
        if found.any():
            parsed = _assemble(fields, found, timezone)
            if (impossible := found & as_mask(parsed.is_null())).any():
                raise _unreadable(name, values[int(impossible.argmax())].as_py(), format)
            moments = pc.coalesce(moments, parsed)
            left &= ~found
    if left.any():
        raise _unreadable(name, values[int(left.argmax())].as_py(), format)
    return moments.take(encoded.indices)


def _spellings(values: pa.Array, name: str, format: str | None, day_first: bool | None) -> list[str]:
    """Regular expressions with strptime's directives in them, in the order in which they are tried."""
    if format in _NUMBER_FORMATS:
        return [_ISO]
    if format is not None:
        return [_from_format(format), _ISO]
    if day_first is None:
        day_first = find_day_first(values)
    if day_first is None:
        first, second = _leading_numbers(values)
        if (doubtful := (first != second) & (first <= 12)).any():
            value = values[int(doubtful.argmax())].as_py()
            mark = "/" if "/" in value else "-"
            raise DataError(
                f"the timestamp column {name!r} holds {value[:40]!r}, which may have the day or the month first. "
                f"Set timestamp_format to '%d{mark}%m{mark}%Y' or '%m{mark}%d{mark}%Y'."
            )
    return [*_SPELLINGS, ("%d[/-]%m[/-]%Y" if day_first else "%m[/-]%d[/-]%Y") + _TIME]


def _from_format(format: str) -> str:
    spelled_out = format.replace("%-", "%").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    directives = re.findall("%(.?)", spelled_out)
    patterns = [_DIRECTIVES.get(directive) for directive in directives if directive not in ("%", "a", "A")]
    if None in patterns or len(set(patterns)) < len(patterns) or not {"Y", "y"} & set(directives):
        raise ConfigError(
            f"timestamp_format {format!r} is neither {', '.join(_NUMBER_FORMATS)} nor a pattern with a year, such as "
            f"'%d/%m/%Y %H:%M'. A pattern may hold each of {' '.join('%' + key for key in _DIRECTIVES)} once."
        )
    parts = re.split("(%.)", spelled_out)
    pattern = "".join(part if part[:1] == "%" else re.escape(part.lower()).replace(r"\ ", r"\s+") for part in parts)
    return pattern if set("HIMSfpzZ") & set(directives) else pattern + _TIME


def _leading_numbers(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    fields = pc.extract_regex(column.cast(pa.large_string()), _EITHER_ORDER)
    return _integers(pc.struct_field(fields, "first")), _integers(pc.struct_field(fields, "second"))


def _integers(digits: pa.Array) -> np.ndarray:
    """Zero where there are none."""
    numbers = as_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()), np.int64)
    return np.where(as_mask(digits.is_valid()), numbers, 0)


def _assemble(fields: pa.StructArray, found: np.ndarray, timezone: str) -> pa.Array:
    """The moments that the matched fields spell. An impossible one, such as 30 February, is null."""
    text = {field.name: values for field, values in zip(fields.type, fields.flatten(), strict=True)}

    def number(key: str, default: int = 0) -> np.ndarray:
        return _integers(text[key]) if key in text else np.full(len(fields), default)

    def starts(key: str, pattern: str) -> np.ndarray:
        if key not in text:
            return np.zeros(len(fields), bool)
        return as_mask(pc.and_kleene(text[key].is_valid(), pc.match_substring_regex(text[key], "^" + pattern)))

    year = number("year") if "year" in text else (number("short_year") - 69) % 100 + 1969
    month, day, hour = number("month", 1), number("day", 1), number("hour")
    for position, month_name in enumerate(_MONTHS, 1):
        month = np.where(starts("month_name", month_name), position, month)
    minute, second = number("minute"), number("second")
    twelve_hours = starts("half", ".")
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = found & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (minute < 60) & (second <= 60) & np.where(twelve_hours, hour <= 12, hour * 3600 + minute + second <= 86400)
    hour = np.where(twelve_hours, hour % 12 + 12 * starts("half", "p"), hour)
    offset = (number("zone_hour") * 60 + number("zone_minute")) * np.where(starts("sign", "-"), -1, 1)
    minutes = ((days.astype(np.int64) + number("day_of_year", 1) - 1) * 24 + hour) * 60 + minute - offset
    micros = (minutes * 60 + np.minimum(second, 59)) * 1_000_000
    if "fraction" in text:
        micros += _integers(pc.utf8_rpad(text["fraction"], 6, "0"))
    aware = starts("zone", ".")
    local = _localize(as_arrow(micros, valid & ~aware).cast(NAIVE), timezone)
    return pc.coalesce(as_arrow(micros, valid & aware).cast(ZONED), local)


def _unreadable(name: str, value: object, format: str | None) -> DataError:
    start = f"the timestamp column {name!r} holds {quoted(value)}, which"
    if format:
        return DataError(f"{start} does not fit timestamp_format {format!r}")
    return DataError(
        f"{start} is not a time, or is not spelled like the others. Mend that row, or set timestamp_format to a "
        f"pattern such as '%d/%m/%y %H:%M', or to one of {', '.join(_NUMBER_FORMATS)}."
    )

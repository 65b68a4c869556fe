import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drift_tasks.errors import ConfigError, DataError
from drift_tasks.timestamps import ZONED, parse_timestamps

BERLIN = "Europe/Berlin"
AFTERNOON = datetime(2026, 9, 13, 14, 30, tzinfo=ZoneInfo(BERLIN))
MIDNIGHT = AFTERNOON.replace(hour=0, minute=0)
SECONDS = int(AFTERNOON.timestamp())


def parse(values, format=None, zone=BERLIN):
    result = parse_timestamps(pa.array(values), "at", zone, format)
    assert result.type == ZONED
    return result.to_pylist()


@pytest.mark.parametrize(
    "value",
    [
        *(AFTERNOON, AFTERNOON.replace(tzinfo=None), Decimal(SECONDS), float(SECONDS), 202609131430, 20260913143000),
        *(SECONDS * 1000**power for power in range(4)),
        *(str(SECONDS), f"{SECONDS}.0", f"{SECONDS}000000000", "20260913143000", "20260913T123000Z"),
        *("2026-09-13 14:30", "2026-09-13T12:30:00Z", " 2026-09-13 08:30:00-04 ", "2026-09-13 12:30:00 UTC"),
        *("2026-09-13T18:00:00.000000000+0530", "2026/9/13 14:30:00", "13.09.2026, 14:30", "13/09/2026 14:30"),
        *("9/13/2026 2:30\u202fPM", "13-Sep-2026 14:30", "September 13th, 2026 at 2:30 p.m.", "2026年9月13日 14:30"),
        "Sun, 13 Sep 2026 12:30:00 GMT",
    ],
)
def test_spellings_of_one_moment(value):
    assert parse([value, None]) == [AFTERNOON, None]


@pytest.mark.parametrize("value", [date(2026, 9, 13), "2026-09-13", 20260913, "20260913", "9/13/2026 12:00 AM"])
def test_a_date_is_its_local_midnight(value):
    assert parse([value]) == [MIDNIGHT]


def test_mixed_offsets_spellings_and_blanks_in_one_column():
    values = ["2026-09-13 14:30", "2026-09-13T13:30+01:00", "", "NULL", "13.9.2026 14:30", None, str(SECONDS)]
    assert parse(values) == [AFTERNOON, AFTERNOON, None, None, AFTERNOON, None, AFTERNOON]
    assert parse([float("nan"), SECONDS + 0.25]) == [None, AFTERNOON + timedelta(seconds=0.25)]


def test_chunked_and_dictionary_columns():
    column = pa.chunked_array([pa.array([text, None]).dictionary_encode() for text in ("2026-09-13", "13.9.2026")])
    assert parse_timestamps(column, "at", BERLIN, None).to_pylist() == [MIDNIGHT, None] * 2


def test_skipped_and_repeated_times_stay_in_their_day():
    assert parse(["2026-03-29 02:30", "2026-10-25 02:30"]) == [
        datetime(2026, 3, 29, 1, tzinfo=UTC),
        datetime(2026, 10, 25, 0, 30, tzinfo=UTC),
    ]
    [no_midnight] = parse([date(2018, 11, 4)], zone="America/Sao_Paulo")
    assert no_midnight.astimezone(ZoneInfo("America/Sao_Paulo")).day == 4


def test_day_and_month_order_is_never_guessed():
    with pytest.raises(DataError, match=r"'at' holds '01/09/2026'.*timestamp_format"):
        parse(["01/01/2026", "01/09/2026"])
    with pytest.raises(DataError, match="09/14/2026"):
        parse(["13/09/2026", "09/14/2026"])
    assert parse(["01/09/2026", "13/09/2026"]) == [MIDNIGHT.replace(day=1), MIDNIGHT]
    assert parse(["09/01/2026 14:30"], "%m/%d/%Y") == [AFTERNOON.replace(day=1)]


@pytest.mark.parametrize("value", ["soon", "2026-02-30", "2026-01-01 25:00", "01/09/26", 46031, 1.5, float("inf")])
def test_what_is_no_time_is_named(value):
    with pytest.raises(DataError, match=rf"'at' holds '{value}'.*timestamp_format"):
        parse([value])


def test_formats():
    assert parse([60], "epoch_s") == [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)]
    assert parse(["46278.6041666667", None], "excel") == [AFTERNOON, None]
    assert parse([1092026], "%d%m%Y") == [MIDNIGHT.replace(day=1)]
    with pytest.raises(DataError, match="does not fit timestamp_format 'epoch_s'"):
        parse([SECONDS * 1000], "epoch_s")
    with pytest.raises(ConfigError, match="timestamp_format 'DD/MM/YYYY'"):
        parse(["01/09/2026"], "DD/MM/YYYY")


@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=10),
    st.sampled_from(
        ["%d/%m/%y %H:%M:%S.%f", "%b %d %Y %I:%M %p", "%Y%m%d%H", "%a %B %d %H:%M:%S %Y", "%Y-%j", "%Y-%m"]
    ),
)
def test_formats_agree_with_strptime(moments, format):
    texts = [moment.strftime(format) for moment in moments]
    expected = [datetime.strptime(text, format).replace(tzinfo=UTC) for text in texts]
    assert parse(texts, format, "UTC") == expected


def test_pandas_is_not_imported():
    script = """
import io, sys, pyarrow.csv
from drift_tasks.timestamps import parse_timestamps
table = pyarrow.csv.read_csv(io.BytesIO(b"a,b,c,d\\n2026-01-01,2026-01-01 10:00:00,1790000000,13/01/2026 1:00 pm\\n"))
for column in table.columns:
    parse_timestamps(column, "at", "Europe/Berlin", None)
    parse_timestamps(column.cast("string"), "at", "Europe/Berlin", None)
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

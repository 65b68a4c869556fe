import traceback
from datetime import UTC, datetime

import pytest

from drift_tasks import ConfigError, Monitor
from drift_tasks.config.yaml_file import MAX_BYTES

SMALLEST = """\
name: loans
source: {path: data/loans.csv}
timestamp: at
reference: {start: 2026-01-01, end: 2026-02-01}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "loans.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Monitor.from_yaml(file)

    return load


def test_paths_start_at_the_file_and_dates_at_local_midnight(load, tmp_path):
    monitor = load(SMALLEST + "timezone: Europe/Berlin")
    assert monitor.source.location == str(tmp_path / "data/loans.csv")
    assert monitor.reference_window.start == datetime(2025, 12, 31, 23, tzinfo=UTC)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    text = SMALLEST + "features: [größe]\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_names_that_yaml_would_turn_into_something_else_stay_as_written(load):
    names = ["no", "on", "010", "0x1F", "2024_01", "12:30", "2026-01-01", "7"]
    assert load(SMALLEST + f"features: [{', '.join(names)}]").features == names


def test_numbers_and_switches_in_their_usual_spellings(load):
    monitor = load(SMALLEST + "chunk: {size: 10_000}\nfalse_alarm_rate: 1e-3\nalerts: {fail_on_drift: yes}")
    assert (monitor.chunk.size, monitor.false_alarm_rate, monitor.alerts.fail_on_drift) == (10_000, 0.001, True)


def test_a_key_whose_lines_are_commented_out_has_its_default(load):
    assert load(SMALLEST + "segments:\n#  - region\nalerts:\n") == load(SMALLEST)


def test_every_problem_is_listed_with_the_nearest_right_name(load):
    with pytest.raises(ConfigError) as raised:
        load(SMALLEST + "segmnts: [a]\nchunk: {sise: 5}\ntimezone: Berlin\nalerts: {after: 0}")
    expected = [
        "unknown key 'segmnts'. Did you mean 'segments'?",
        "chunk: unknown key 'sise'. Did you mean 'size'?",
        "timezone: 'Berlin' is not a time zone",
        "alerts.after:",
    ]
    assert [text for text in expected if f"loans.yaml: {text}" not in str(raised.value)] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "must hold keys"),
        ("- name: loans", "must hold keys"),
        (SMALLEST + "name: other", "line 5: 'name' is given twice"),
        (SMALLEST + "---\n" + SMALLEST, "line 5: expected a single document"),
        (SMALLEST + "schedule: */5 * * * *", "line 5: .*single quotes"),
        (SMALLEST + "timestamp_format: %d/%m/%Y", "line 5: .*single quotes"),
        (SMALLEST + "chunk:\n\tsize: 5", "line 6: .*Indent with spaces"),
        (SMALLEST.replace("02-01", "02-30"), "reference.end"),
        (SMALLEST.replace("2026-01-01", "2025"), "reference.start: '2025' is not a date"),
        ("source: loans.csv", r"source: write it as keys and values, as in {path: …}"),
        (SMALLEST + "target: y\nlabels: {source: {path: a}, key: id, lookback: 99999999999d}", "write a duration"),
        (SMALLEST.replace("name: ", "name:\xa0"), "no-break spaces"),
        (SMALLEST.replace("name: loans", "name: ../loans"), "name: use up to 100"),
        ("name: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("target: größe".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(load, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*No such file"):
        Monitor.from_yaml(tmp_path / "nothing.yaml")


def test_limits_on_size(load):
    assert len(load(SMALLEST + "features:\n" + "".join(f"  - column_{n}\n" for n in range(5000))).features) == 5000
    with pytest.raises(ConfigError, match="limit of 1,000,000 bytes"):
        load(SMALLEST + "#" * MAX_BYTES)
    doubling = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for endless in (doubling, "features: &itself [*itself]"):
        with pytest.raises(ConfigError, match="limit of 100,000 values"):
            load(endless)


@pytest.mark.parametrize(
    "source",
    [
        "{url: 'URL', tabel: loans}",
        "{url: 'URL'}",
        "{url: ['URL'], table: loans}",
        "{url: 'URL, table: loans}",
        "{uri: 'URL', table: loans}",
        "{url: 'URL', url: 'URL'}",
        "{url:URL, table: loans}",
        "{url: postgresql://drift:a,hunter2@db/loans, table: loans}",
        "URL",
    ],
)
def test_errors_hold_no_password(load, source):
    url = "postgresql://drift:hunter2@db/loans"
    with pytest.raises(ConfigError) as raised:
        load(f"source: {source.replace('URL', url)}")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_monitor_does_not_show_its_password(load):
    monitor = load("source: {url: 'postgresql://drift:hunter2@db/loans', table: loans}")
    assert "hunter2" in monitor.source.url.get_secret_value()
    assert "hunter2" not in f"{monitor!r} {monitor.model_dump_json()} {monitor.fit_settings()}"

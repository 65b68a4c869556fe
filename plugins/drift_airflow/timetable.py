"""The timetable of a monitor that has a `delay` or an end date."""

from datetime import timedelta
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable


class MonitorTimetable(CronDataIntervalTimetable):
    """Cron intervals whose runs start `delay` after their end, up to the interval that holds `end_date`.

    The end date is not the DAG's, since Airflow gives a manual run after that no tasks, and calls it a success.
    """

    def __init__(self, cron: str, timezone: str, delay: timedelta, end_date: pendulum.DateTime | None) -> None:
        super().__init__(cron, timezone)
        self.zone_name, self.delay, self.end_date = timezone, delay, end_date

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> MonitorTimetable:
        end_date = None if data["end_date"] is None else pendulum.from_timestamp(data["end_date"])
        return cls(data["expression"], data["timezone"], timedelta(seconds=data["delay"]), end_date)

    def serialize(self) -> dict[str, Any]:
        limits = {"delay": self.delay.total_seconds(), "end_date": self.end_date and self.end_date.timestamp()}
        return super().serialize() | {"timezone": self.zone_name, **limits}

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return super().infer_manual_data_interval(run_after=run_after - self.delay)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        earliest = restriction.earliest
        if not restriction.catchup:  # Airflow would skip to the last interval that has ended, past those that are due
            last_due = self.infer_manual_data_interval(run_after=pendulum.now("UTC")).start
            earliest = max(last_due, earliest or last_due)
        latest = min(filter(None, [restriction.latest, self.end_date]), default=None)
        info = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval,
            restriction=TimeRestriction(earliest, latest, True),
        )
        return info and info._replace(run_after=info.run_after + self.delay)

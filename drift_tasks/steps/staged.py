"""A run's rows between its steps: a piece for each window, extracted whenever it is not there."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from drift_tasks.config import Monitor, Source, Window
from drift_tasks.config.periods import hull
from drift_tasks.config.schedule import describe, recheck_start, windows_in
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.engine.parallel import limit_arrow_threads
from drift_tasks.errors import ConfigError, NoReferenceError
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.sources.connections import Connections
from drift_tasks.sources.labels import labels_of, stage_labels, with_labels
from drift_tasks.sources.piece import StagingError
from drift_tasks.sources.sources import Scan, read
from drift_tasks.sources.staging import Staging
from drift_tasks.sources.strata import Sampling
from drift_tasks.steps.changes import fingerprint_of
from drift_tasks.steps.messages import gathering, naming, raise_problems, warn
from drift_tasks.steps.plan import Job
from drift_tasks.steps.run import Run

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

log = logging.getLogger(__name__)

Pieces = dict[str, Window | None]


def staging_of(run: Run) -> Staging:
    """The run's own folder. Its id is hashed, since it may hold any character."""
    folder = f"{run.monitor.name}-{hashlib.sha256(run.run_id.encode()).hexdigest()[:16]}"
    options = run.connections.storage_options(run.staging_conn_id) if run.staging_conn_id else None
    return Staging(f"{run.staging_url.rstrip('/')}/{folder}", options)


@dataclass
class Staged:
    monitor: Monitor
    connections: Connections
    staging: Staging
    columns: list[str] | None = None
    """Those that the baseline reads. Until there is one, all that it might."""
    known: list[str] | None = None
    """The reference's columns, if the features are all that have no other role."""
    counts_undated: bool = False
    """Whether to ask a database how many of all its rows have no time."""

    def __post_init__(self) -> None:
        self._settings = self.monitor.settings_hash
        self._own_reference = self.monitor.reference.source if self.monitor.reference else None
        self._in_place = True
        limit_arrow_threads()

    def prepare(
        self,
        jobs: Iterable[Job] = (),
        *,
        references: Iterable[Window | None] = (),
        late: Iterable[Job] = (),
        new_labels: bool = False,
        watched: Sequence[Job] = (),
    ) -> dict[Job, str | None]:
        """Extract what is missing of the rows of `jobs`, of references (None is the fixed one), and of `late` jobs.

        Late jobs are only rescored against labels, and need fewer columns. The rows of `watched` jobs stay in the
        source; the same pass finds their versions, which are returned.
        """
        spans, references = [job.rows for job in jobs], list(references)
        spans += [span for rolling in references if rolling for span in windows_in(self.monitor, rolling)]
        pieces: Pieces = {self._name("rows", span): span for span in spans}
        if None in references:
            reading = self._extract_with_reference(pieces, watched)
            pieces |= {} if self._reference_has_own_target() else {self._name("reference"): None}
        else:
            reading = self._extract(pieces, self._scored(), watched=watched)
        narrow: Pieces = {self._late_name(job): job.rows for job in late}
        roles = [name for name in self.monitor.role_columns if name not in self.monitor.unstructured]
        self._extract(narrow, self._scored() if _has_own_metrics(self.monitor) else roles)
        if self.monitor.labels:
            missing = [name for name in pieces | narrow if new_labels or not self.staging.has(labels_of(name))]
            warn(stage_labels(self.monitor, self.connections, self.staging, missing) if missing else [])
        return {job: reading.version_of(job.rows) if reading else None for job in watched}

    def prepare_unlabelled(self, jobs: Iterable[Job]) -> None:
        self._extract({self._name("rows", job.rows): job.rows for job in jobs}, self._scored(), watched=())

    def fingerprint(self, job: Job, columns: Sequence[str]) -> Fingerprint:
        """Of the job's rows as they are staged, with a digest of these columns if any are given."""
        name = self._name("rows", job.rows)

        def attempt() -> Fingerprint:
            found = fingerprint_of(self.staging.open(name, spelled=columns), str(self.monitor.timestamp), columns)
            return found._replace(version=self.staging.note(f"{name}.version"), settings=self._settings)

        return self._mending(attempt, lambda: self.prepare_unlabelled([job]))

    def use[T](self, job: Job, action: Callable[[Dataset], T], baseline: "Baseline", as_of: datetime, late: bool) -> T:
        """Call the action on the job's rows, with the labels known at `as_of`."""

        def attempt() -> T:
            name = self._late_name(job) if late else self._name("rows", job.rows)
            return action(self._open([name], as_of, baseline.columns))

        return self._mending(attempt, lambda: self.prepare(late=[job]) if late else self.prepare([job]))

    def use_all[T](
        self, jobs: Sequence[Job], action: Callable[[Dataset], T], columns: Sequence[str], as_of: datetime
    ) -> T:
        """Call the action on the rows of all the jobs together, with the labels known at `as_of`."""
        self.prepare(jobs)
        names = [self._name("rows", job.rows) for job in jobs]
        return self._mending(lambda: action(self._open(names, as_of, columns)), lambda: self.prepare(jobs))

    def fit(self, rolling: Window | None, learn: Callable[[Dataset], "Baseline"] | None = None) -> "Baseline":
        """A rolling reference has the labels that were known when it ended, and a fixed one all that there are."""

        def attempt() -> "Baseline":
            rows: Dataset
            if rolling:
                rows = self._open([self._name("rows", span) for span in windows_in(self.monitor, rolling)], rolling.end)
            elif self._reference_has_own_target():
                rows = self.staging.open(self._name("reference"))
            else:
                rows = self._open([self._name("reference")], None)
            if not rows.num_rows:
                with naming("the reference", rolling or self.monitor.reference_window, self.monitor):
                    raise NoReferenceError("the source has no rows there")
            with naming("the reference", rolling, self.monitor) if rolling else nullcontext():
                return (learn or self.monitor.fit)(rows)

        return self._mending(attempt, lambda: self.prepare(references=[rolling]))

    def version(self, job: Job) -> int:
        """Changes when the job's rows are extracted again, after which they may be others."""
        name = self._name("rows", job.rows)
        return self._mending(lambda: self.staging.version(name), lambda: self.prepare([job]))

    def _mending[T](self, attempt: Callable[[], T], extract: Callable[[], object]) -> T:
        """Damage shows only when it is read, one piece at a time. The same damage twice means staging is broken."""
        seen: set[str] = set()
        while True:
            try:
                if seen:
                    extract()
                return attempt()
            except StagingError as error:
                if str(error) in seen:
                    raise
                seen.add(str(error))
                log.warning("Extracting again: %s.", error)
                self._in_place = False  # a file that has changed may well change again

    def _extract_with_reference(self, pieces: Pieces, watched: Sequence[Job]) -> Scan | None:
        fixed = self.monitor.reference_window
        if fixed and fixed.end > datetime.now(UTC):  # a baseline is fitted once, so it would stay partial
            raise ConfigError(f"the reference {describe(fixed, self.monitor.zone)} has not ended yet")
        reference: Pieces = {self._name("reference"): fixed}
        is_sampled = self.monitor.source and self.monitor.source.sample  # its counts must end where the reference does
        if fixed and not (self._own_reference or is_sampled) and _touches(fixed, hull(pieces.values())):
            return self._extract(pieces | reference, self._wanted(), watched=watched)
        problems: list[str] = []
        with gathering(problems):
            self._extract(reference, self._wanted(), self._own_reference)
        with gathering(problems):
            reading = self._extract(pieces, self._wanted(), watched=watched)
        raise_problems(problems)
        return reading

    def _extract(
        self, pieces: Pieces, columns: list[str] | None, own: Source | None = None, watched: Sequence[Job] | None = None
    ) -> Scan | None:
        """One pass over the source, however many pieces are missing. With `watched`, it also finds versions."""
        missing = {name: span for name, span in pieces.items() if not self.staging.has(name)}
        if not (missing or watched):
            return None
        if columns and self.monitor.labels and not own:
            columns = [name for name in columns if name != self.monitor.target]
        source = own or self.monitor.source
        assert source
        for name in missing if self.monitor.labels else ():  # they would be those of the rows that were there before
            self.staging.discard(labels_of(name))
        whole, traced = hull(missing.values()), hull(job.rows for job in watched or ())
        if whole and watched is not None:
            since = recheck_start(self.monitor, whole.end)
            traced = hull([traced, *(span for span in missing.values() if span and span.end > since)])
        if traced and not missing:
            whole = Window(traced.end, traced.end)
        options: dict[str, Any] = {"watched": traced, "counts_undated": self.counts_undated}
        options["may_lack_timestamp"] = bool(own) and whole is None
        if source.sample:
            options["sampling"] = Sampling(self.monitor, source.sample)
        reading = read(self.monitor, source, self.connections, whole, columns, **options)
        counts = self.staging.write(reading, missing, self._in_place)
        for name, span in missing.items():
            if span and (version := reading.version_of(span)):
                self.staging.put(f"{name}.version", version.encode())
        if missing:
            place = describe(whole, self.monitor.zone) if whole else "the reference"
            log.info("Extracted %s rows of %s.", f"{sum(counts.values()):,}", place)
            warn(reading.notes)
            # A database lists a column of objects, and not their fields.
            others = reading.others - {name.partition(".")[0] for name in self.known or ()}
            if self.known and others and not own:
                from drift_tasks.engine.chunks.notes import about_added

                warn(about_added(self.monitor, self.known, others))
        return reading

    def _open(self, names: list[str], as_of: datetime | None, spelled: Sequence[str] = ()) -> Dataset:
        if self.monitor.labels:
            return with_labels(self.monitor, self.staging, *names, as_of=as_of, spelled=spelled)
        return self.staging.open(*names, spelled=spelled)

    def _name(self, kind: str, span: Window | None = None) -> str:
        """Settings may change between two tasks of a run, and with them the columns of a piece."""
        bounds = f"-{span.start.timestamp():.0f}-{span.end.timestamp():.0f}" if span else ""
        return f"{self._settings}-{kind}{bounds}"

    def _late_name(self, job: Job) -> str:
        whole = self._name("rows", job.rows)
        return whole if self.staging.has(whole) else self._name("roles", job.rows)

    def _reference_has_own_target(self) -> bool:
        if not (self._own_reference and self.monitor.labels):
            return False
        return self.monitor.target in self.staging.open(self._name("reference")).schema.names

    def _wanted(self) -> list[str] | None:
        from drift_tasks.engine.chunks.roles import wanted_columns

        return wanted_columns(self.monitor)

    def _scored(self) -> list[str] | None:
        return list(dict.fromkeys([*self.monitor.role_columns, *self.columns])) if self.columns else self._wanted()


def _touches(span: Window, other: Window | None) -> bool:
    return other is not None and span.start <= other.end and other.start <= span.end


def _has_own_metrics(monitor: Monitor) -> bool:
    """A user's metric may read any column together with the target."""
    return any(callable(choice.metric) or ":" in choice.metric for choice in monitor.metrics or [])

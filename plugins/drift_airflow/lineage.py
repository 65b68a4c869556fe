"""What OpenLineage is told: the tables and files that a monitor reads, and what its checks found in them."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from airflow.providers.openlineage.sqlparser import SQLParser
from openlineage.client.event_v2 import InputDataset
from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions
from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics

from drift_airflow.connections import find_connection, sql_hook
from drift_tasks.config import Monitor, Source
from drift_tasks.config.periods import hull
from drift_tasks.config.schedule import scored_span
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.sources.sql.dialect import name_parts
from drift_tasks.sources.stores import shown
from drift_tasks.sql_urls import parse_url

if TYPE_CHECKING:
    from drift_tasks.steps import Run


def inputs_of(monitor: Monitor) -> OperatorLineage:
    names = (name for source in monitor.sources if source for name in _datasets(source))
    return OperatorLineage(inputs=[InputDataset(*name) for name in dict.fromkeys(names)])


def quality_of(run: "Run") -> OperatorLineage:
    """Of all rows of the run's windows. A check that could not tell is no assertion."""
    monitor, span = run.monitor, hull(scored_span(run.monitor, window) for window in run.windows)
    if not (span and monitor.source):
        return OperatorLineage()
    with History(run.history_url, create=False) as history:
        rows = queries.measurements(history, str(monitor.name), span.start, span.end, segment="").to_pylist()
    counts = {row["chunk_start"]: row["value"] or 0 for row in rows if row["metric"] == "row_count"}
    passed: dict[tuple[str, str], bool] = {}
    nulls: dict[str, float] = defaultdict(float)
    for row in rows:
        if row["status"] != "no_data":
            check = row["metric"], row["feature"]
            passed[check] = passed.get(check, True) and row["status"] == "ok"
        if row["metric"] == "missing_rate" and row["value"] is not None:
            nulls[row["feature"]] += row["value"] * counts.get(row["chunk_start"], row["n_rows"])
    facets: dict[str, Any] = {
        "dataQualityAssertions": assertions.DataQualityAssertionsDatasetFacet(
            [assertions.Assertion(metric, success, column or None) for (metric, column), success in passed.items()]
        ),
        "dataQualityMetrics": metrics.DataQualityMetricsInputDatasetFacet(
            {column: metrics.ColumnMetrics(nullCount=round(count)) for column, count in nulls.items()},
            rowCount=round(sum(counts.values())) if counts else None,
        ),
    }
    datasets = _datasets(monitor.source)
    # What is true of a join's rows is not true of its tables.
    return OperatorLineage(
        inputs=[InputDataset(*one, inputFacets=facets if len(datasets) == 1 else {}) for one in datasets]
    )


def _datasets(source: Source) -> list[tuple[str, str]]:
    """Namespaces and names as the providers' own operators give them, so that the graphs join."""
    if source.path:
        parts = urlsplit(shown(source.location))
        host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
        return [
            (f"{parts.scheme}://{host}", parts.path.strip("/") or "/") if parts.scheme else ("file", source.location)
        ]
    namespace, defaults = _database(source)
    if source.table:
        tables = [[part for part, _ in name_parts(source.table)]]
    else:
        parsed = SQLParser().parse(str(source.query))
        tables = [table.qualified_name.split(".") for table in parsed.in_tables] if parsed else []
    names = [".".join(filter(None, [*defaults[: max(3 - len(parts), 0)], *parts])) for parts in tables]
    return [(namespace, name.upper() if namespace.startswith("snowflake") else name) for name in names]


def _database(source: Source) -> tuple[str, list[str | None]]:
    """Its namespace, and the database and schema that a short name leaves out."""
    if source.url:
        url = parse_url(source.url.get_secret_value(), "the source's")
        if url.get_backend_name() == "postgresql":
            return f"postgres://{url.host}:{url.port or 5432}", [url.database, "public"]
        return f"{url.get_backend_name()}://{_authority(url.host, url.port)}", [None, url.database]
    connection = find_connection(str(source.conn_id))
    hook = sql_hook(connection)
    if connection.conn_type in ("google_cloud_platform", "gcpbigquery"):
        return "bigquery", [hook.project_id, None]
    if info := hook.get_openlineage_database_info(connection):
        # These hooks would ask the server, at the start and the end of each task.
        schema = "public" if info.scheme in ("postgres", "redshift") else hook.get_openlineage_default_schema()
        return SQLParser.create_namespace(info), [info.database, schema]
    return f"{connection.conn_type}://{_authority(connection.host, connection.port)}", [None, connection.schema]


def _authority(host: str | None, port: int | None) -> str:
    return ":".join(str(part) for part in (host, port) if part)

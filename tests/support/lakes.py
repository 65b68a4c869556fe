"""Delta and Iceberg tables, written by their own libraries."""

import pyarrow as pa


def with_days(frame, timestamp):
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    times = table[timestamp].cast(pa.timestamp("us", "UTC"))
    table = table.set_column(table.column_names.index(timestamp), timestamp, times)
    return table.append_column("dt", times.cast(pa.date32()))


def iceberg_table(folder, location, rows, **properties):
    """Partitioned by dt, with its catalog in the folder."""
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db", **properties)
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.rows", rows.schema, location=str(location))
    with table.update_spec() as spec:
        spec.add_identity("dt")
    table.append(rows)
    return table

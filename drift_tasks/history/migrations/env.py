"""Run by Alembic, inside the locked transaction that `database.ensure_schema` opens."""

from alembic import context

from drift_tasks.history.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()

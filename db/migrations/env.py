"""Alembic's entry point. `db.schema` hands it an open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table_schema="pagemill"
)
context.run_migrations()

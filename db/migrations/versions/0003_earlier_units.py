"""A table for the units of results that are being replaced, and renamed files' first keys."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        """
        CREATE TABLE earlier_units (
            document_id bigint NOT NULL REFERENCES documents ON DELETE CASCADE,
            number integer NOT NULL,
            index integer NOT NULL,
            content_hash text,
            kind text NOT NULL,
            identity uuid NOT NULL,
            spec text NOT NULL,
            method text,
            recipe text,
            result text,
            PRIMARY KEY (document_id, number, index)
        )
        """
    )
    op.execute("ALTER TABLE documents ADD first_key text")
    op.execute("CREATE INDEX record_files_by_size ON documents (job_id, size) WHERE spooled")

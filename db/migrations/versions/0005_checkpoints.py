"""Checkpoints that DEST may hold, settings with their defaults, and repeatable inserts."""

from alembic import op

revision = "0005"
down_revision = "0004"

SQL = """
-- The checkpoints that DEST may hold now. The id '' stands for a DEST that has none.
CREATE TABLE checkpoints (
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    id text NOT NULL,
    number bigint NOT NULL,
    -- The job's highest number when this one was known to be written. Null until then.
    written_by_number bigint,
    PRIMARY KEY (job_id, id)
);
INSERT INTO checkpoints SELECT id, '', 0, 0 FROM jobs;

-- all_settings has the defaults too. changes_at is the time in the newest name in changes/.
ALTER TABLE jobs ADD all_settings json, ADD changes_at timestamptz;

-- Chosen by the process, so that an insert which is repeated finds its own row.
ALTER TABLE runs ADD token bigint UNIQUE;
ALTER TABLE workers ADD token bigint UNIQUE;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

"""What Prefect last said of each job's deployment, for `status`, which does not ask it."""

from alembic import op

revision = "0007"
down_revision = "0006"

SQL = """
CREATE TABLE deployments (
    destination text PRIMARY KEY,
    -- The id of the job's flow. It tells apart the Prefect servers that share a ledger.
    flow text NOT NULL,
    schedule text,
    paused boolean NOT NULL,
    -- When runs are due, oldest first. The first is in the past if no run has made up for it.
    due timestamptz[] NOT NULL
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

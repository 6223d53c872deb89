"""Partitions, and what lets workers commit without waiting for each other."""

from alembic import op

revision = "0009"
down_revision = "0008"

SQL = """
-- Some documents, or a page range of a huge one, leased to one worker. No foreign key leads to
-- that worker, since checking it would wait for whoever has locked the worker's row.
CREATE TABLE partitions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    worker_id integer NOT NULL,
    -- The stage and the priority that its units had when they were leased.
    stage text NOT NULL,
    priority integer NOT NULL,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'done', 'stopped', 'lost')),
    -- How many units were leased, how many of those from other partitions, and how many were left.
    units integer NOT NULL,
    taken_over integer NOT NULL,
    handed_back integer NOT NULL DEFAULT 0,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz
);
CREATE INDEX partitions_open ON partitions (job_id, worker_id) WHERE state = 'open';

-- A unit names its partition while it is pending. Its attempts do so for good.
ALTER TABLE units ADD partition_id bigint;
ALTER TABLE attempts ADD partition_id bigint;
DROP INDEX units_claimable;
CREATE INDEX units_free ON units (job_id, stage, priority, id)
    WHERE state = 'pending' AND claim IS NULL AND NOT aside AND crashes < 2
      AND partition_id IS NULL;
CREATE INDEX units_by_partition ON units (partition_id, stage, priority, id)
    WHERE partition_id IS NOT NULL;

-- The worker that ended a document's last unit. It has the file, so it should publish it.
ALTER TABLE documents ADD finished_by integer;

-- Documents that may be ready, and were locked when a worker would have looked.
CREATE TABLE rechecks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    document_id bigint NOT NULL
);

-- A minute has one row that the workers share (worker 0), and one for each that found it locked.
ALTER TABLE throughput ADD worker_id integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT throughput_pkey, ADD PRIMARY KEY (job_id, minute, worker_id);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

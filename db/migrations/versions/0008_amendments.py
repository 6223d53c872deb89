"""A copy of the edits and withdrawals that DEST keeps."""

from alembic import op

revision = "0008"
down_revision = "0007"

SQL = """
CREATE TABLE amendments (
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('edit', 'withdrawal')),
    id text NOT NULL,
    key text COLLATE "C" NOT NULL,
    at text COLLATE "C" NOT NULL,
    undone boolean NOT NULL,
    content text,
    page integer,
    text text,
    PRIMARY KEY (job_id, kind, id)
);
CREATE INDEX amendments_by_key ON amendments (job_id, key);
CREATE INDEX withdrawals_by_content ON amendments (job_id, content) WHERE kind = 'withdrawal';

-- An edited page has no confidence or doubts, whichever reply lies beneath the edit.
CREATE OR REPLACE FUNCTION copy_doubts() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    head json;
BEGIN
    IF NOT EXISTS (
        SELECT FROM pagemill.amendments
        WHERE job_id = NEW.job_id AND kind = 'edit' AND id = replace(NEW.identity::text, '-', '')
          AND NOT undone
    ) THEN
        head := pagemill.page_head(NEW.result);
    END IF;
    NEW.confidence := head ->> 'confidence';
    NEW.doubts := pagemill.page_doubts(head);
    RETURN NEW;
END
$$;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

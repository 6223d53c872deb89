"""Replies that wait for their check, and each page's confidence and doubts."""

from alembic import op

revision = "0006"
down_revision = "0005"

SQL = """
-- candidates: the results, as JSON, that a pending unit has so far.
-- confidence and doubts (JSON, or null for none) are copies from a page's result, and outlast it.
ALTER TABLE units ADD candidates text[], ADD confidence real, ADD doubts text;
ALTER TABLE backfills ADD only_doubtful boolean NOT NULL DEFAULT false;
CREATE OR REPLACE VIEW pages AS SELECT * FROM units WHERE kind = 'page' AND state <> 'retired';

-- A page's fields that come before its blocks, which are most of it and need not be parsed.
CREATE FUNCTION page_head(result text) RETURNS json LANGUAGE sql IMMUTABLE AS $$
    SELECT (left(result, nullif(strpos(result, '"blocks":'), 0) - 1) || '"blocks":0}')::json
$$;

-- A page that was read before there were doubts has only warnings.
CREATE FUNCTION page_doubts(head json) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(coalesce(head ->> 'doubts', (
        SELECT json_agg(json_build_object('cause', 'warning', 'message', warning))::text
        FROM json_array_elements_text(head -> 'warnings') warning)), '[]')
$$;

CREATE FUNCTION copy_doubts() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    head json := pagemill.page_head(NEW.result);
BEGIN
    NEW.confidence := head ->> 'confidence';
    NEW.doubts := pagemill.page_doubts(head);
    RETURN NEW;
END
$$;
CREATE TRIGGER copy_doubts BEFORE INSERT OR UPDATE OF result ON units FOR EACH ROW
    WHEN (NEW.kind = 'page' AND NEW.result IS NOT NULL) EXECUTE FUNCTION copy_doubts();

CREATE OR REPLACE FUNCTION unit_tallies(u units)
RETURNS TABLE (subject text, state text, detail text, count integer)
LANGUAGE sql IMMUTABLE AS $$
    SELECT u.kind, CASE WHEN u.dismissed THEN 'dismissed' ELSE u.state END,
           CASE u.state WHEN 'done' THEN coalesce(u.method, '') ELSE u.stage END, 1
    WHERE u.state <> 'retired' AND NOT u.aside
    UNION ALL
    SELECT u.kind, 'doubtful', '', 1
    WHERE u.state = 'done' AND NOT u.aside AND u.doubts IS NOT NULL
$$;

UPDATE units SET doubts = page_doubts(page_head(result))
WHERE kind = 'page' AND state = 'done' AND strpos(left(result, 600), '"warnings":["') > 0;

CREATE INDEX units_with_candidates ON units (job_id, identity, cardinality(candidates))
    WHERE candidates IS NOT NULL;
CREATE INDEX units_doubtful ON units (job_id, document_id)
    WHERE state = 'done' AND doubts IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

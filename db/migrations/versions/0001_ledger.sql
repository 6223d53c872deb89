-- One row. Its id is written into every DEST that this ledger owns.
CREATE TABLE ledger (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid()
);
INSERT INTO ledger DEFAULT VALUES;

CREATE TABLE jobs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    destination text NOT NULL UNIQUE,
    name text NOT NULL,
    -- The id in DEST's job.json. Another one there means that DEST was emptied or taken over.
    marker text NOT NULL,
    settings json NOT NULL,
    recipe text NOT NULL,
    stage_recipes json NOT NULL,
    -- DEST may hold results that this ledger did not write.
    adopting boolean NOT NULL,
    compacted boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE runs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    purpose text NOT NULL,
    flow_run text,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    outcome text,
    message text,
    -- Documents still pending at its end.
    backlog bigint
);
CREATE INDEX runs_by_job ON runs (job_id, id);

-- One process in one run. Its lease covers all that it has claimed.
CREATE TABLE workers (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL,
    run_id integer NOT NULL REFERENCES runs ON DELETE CASCADE,
    host text NOT NULL,
    -- Equal for processes that can see each other's process ids.
    machine text NOT NULL,
    process text NOT NULL,
    flow_run text,
    -- Why the run that it belongs to wants it to leave.
    recalled text,
    state text NOT NULL DEFAULT 'live' CHECK (state IN ('live', 'left', 'lost')),
    discovering boolean NOT NULL,
    holds_gpu boolean NOT NULL DEFAULT false,
    heartbeat_at timestamptz NOT NULL DEFAULT now(),
    figures json NOT NULL DEFAULT '{}',
    engines json NOT NULL DEFAULT '[]'
);
CREATE INDEX workers_live ON workers (job_id) WHERE state = 'live';
CREATE INDEX workers_by_run ON workers (run_id);
CREATE INDEX workers_by_flow_run ON workers (flow_run);

CREATE TABLE backfills (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    selection text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);

-- A file, a grouped folder, or (with parent_id) one part of a record file.
-- new -> working -> ready -> done, partial, failed or skipped. A part that its file no longer
-- has is obsolete.
CREATE TABLE documents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL,
    parent_id bigint REFERENCES documents ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    size bigint NOT NULL,
    stamp text NOT NULL,
    modified double precision NOT NULL,
    etag text,
    problem text,
    members text,
    content_hash text,
    state text NOT NULL DEFAULT 'new' CHECK (
        state IN ('new', 'working', 'ready', 'done', 'partial', 'failed', 'skipped', 'obsolete')
    ),
    -- The state to go back to if planning finds the same content.
    settled text,
    aside text CHECK (aside IN ('missing', 'excluded')),
    -- Lower goes first.
    priority integer NOT NULL,
    -- Set by a backfill: plan afresh, and reuse only units with a higher id than reuse_floor.
    redo boolean NOT NULL DEFAULT false,
    reuse_floor bigint NOT NULL DEFAULT 0,
    backfill_id integer,
    worker_id integer,
    claim bigint,
    -- Rises with each claim, so that storage can tell an older publisher from a newer one.
    fence integer NOT NULL DEFAULT 0,
    -- A record file, whose work is in its parts.
    spooled boolean NOT NULL DEFAULT false,
    -- How many documents users see in this row: a part's records, or a record file's bad lines.
    records integer NOT NULL DEFAULT 1,
    failed_records integer NOT NULL DEFAULT 0,
    dismissed boolean NOT NULL DEFAULT false,
    recipe text,
    published text,
    -- What a worker could claim it for now.
    step text GENERATED ALWAYS AS (CASE
        WHEN aside IS NOT NULL OR claim IS NOT NULL THEN NULL
        WHEN state = 'ready' THEN 'publish'
        WHEN state = 'new' THEN CASE WHEN spooled THEN 'spool' ELSE 'plan' END END) STORED,
    CONSTRAINT claims_have_workers CHECK ((worker_id IS NULL) = (claim IS NULL))
) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02);
CREATE UNIQUE INDEX documents_by_key ON documents (job_id, key) WHERE parent_id IS NULL;
CREATE UNIQUE INDEX parts_by_key ON documents (parent_id, key) WHERE parent_id IS NOT NULL;
CREATE INDEX parts_open ON documents (parent_id)
    WHERE parent_id IS NOT NULL AND state IN ('new', 'working', 'ready');
CREATE INDEX documents_claimable ON documents (job_id, step, priority, size DESC, id)
    WHERE step IS NOT NULL;
CREATE INDEX documents_claimed ON documents (job_id, worker_id) WHERE claim IS NOT NULL;

-- Pages and chunks. A retired unit is a success that its document no longer needs, kept for reuse.
-- job_id and document_id have no foreign keys: checking one for each row halves planning speed.
CREATE TABLE units (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL,
    document_id bigint NOT NULL,
    kind text NOT NULL CHECK (kind IN ('page', 'chunk')),
    stage text NOT NULL,
    number integer NOT NULL,
    index integer NOT NULL,
    identity uuid NOT NULL,
    spec text NOT NULL,
    state text NOT NULL CHECK (state IN ('pending', 'done', 'failed', 'retired')),
    aside boolean NOT NULL DEFAULT false,
    priority integer NOT NULL,
    not_before timestamptz,
    worker_id integer,
    claim bigint,
    attempts integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    cause text,
    message text,
    dismissed boolean NOT NULL DEFAULT false,
    method text,
    recipe text,
    -- JSON. Null in a unit that is done means that only DEST has it.
    result text,
    prompt_tokens bigint NOT NULL DEFAULT 0,
    completion_tokens bigint NOT NULL DEFAULT 0,
    seconds real NOT NULL DEFAULT 0,
    CONSTRAINT claims_have_workers CHECK ((worker_id IS NULL) = (claim IS NULL)),
    CONSTRAINT only_pending_is_claimed CHECK (claim IS NULL OR state = 'pending'),
    CONSTRAINT failures_have_causes CHECK (state <> 'failed' OR cause IS NOT NULL)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000);
CREATE INDEX units_by_document ON units (document_id, state);
CREATE INDEX units_claimable ON units (job_id, stage, priority, id)
    WHERE state = 'pending' AND claim IS NULL AND NOT aside AND crashes < 2;
CREATE INDEX units_suspect ON units (job_id, stage)
    WHERE state = 'pending' AND NOT aside AND crashes >= 2;
CREATE INDEX units_claimed ON units (job_id, identity) WHERE claim IS NOT NULL;
CREATE INDEX units_reusable ON units (identity, recipe, job_id, id)
    WHERE state IN ('done', 'retired') AND result IS NOT NULL;
CREATE INDEX units_compacted ON units (identity, recipe, job_id)
    WHERE state = 'done' AND result IS NULL;
CREATE INDEX units_failed ON units (job_id, identity) WHERE state = 'failed';

CREATE VIEW pages AS SELECT * FROM units WHERE kind = 'page' AND state <> 'retired';
CREATE VIEW chunks AS SELECT * FROM units WHERE kind = 'chunk' AND state <> 'retired';

CREATE TABLE attempts (
    job_id integer NOT NULL,
    document_id bigint NOT NULL,
    number integer NOT NULL,
    index integer NOT NULL,
    stage text NOT NULL,
    worker_id integer NOT NULL,
    outcome text NOT NULL,
    cause text,
    message text,
    prompt_tokens integer NOT NULL DEFAULT 0,
    completion_tokens integer NOT NULL DEFAULT 0,
    seconds real NOT NULL DEFAULT 0,
    ended_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX attempts_by_document ON attempts (document_id);

-- What is wrong with a whole file (line is null), or with one line of a record file.
CREATE TABLE faults (
    job_id integer NOT NULL,
    document_id bigint NOT NULL REFERENCES documents ON DELETE CASCADE,
    line bigint,
    cause text NOT NULL,
    message text NOT NULL,
    -- The file is no document, which is no failure.
    skipped boolean NOT NULL,
    dismissed boolean NOT NULL DEFAULT false
);
CREATE INDEX faults_by_document ON faults (document_id);
CREATE INDEX faults_by_job ON faults (job_id);

CREATE VIEW failures AS
SELECT d.job_id, d.id AS document_id, coalesce(parent.key, d.key) AS key,
       CASE WHEN parent.id IS NOT NULL THEN d.key END AS part,
       f.kind, f.number, f.index, f.cause, f.message, f.attempts, f.dismissed, f.skipped,
       f.spec
FROM (
    SELECT job_id, document_id, kind, number, index, cause, message, attempts, dismissed,
           false AS skipped, spec
    FROM units WHERE state = 'failed'
    UNION ALL
    SELECT job_id, document_id, CASE WHEN line IS NULL THEN 'document' ELSE 'line' END,
           line, 0, cause, message, 0, dismissed, skipped, NULL
    FROM faults
) f
JOIN documents d ON d.id = f.document_id AND d.job_id = f.job_id
LEFT JOIN documents parent ON parent.id = d.parent_id
WHERE d.aside IS NULL;

-- Lines on their way to DEST/_pagemill/changes/. batch is the name of their file.
CREATE TABLE changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    batch text,
    line text NOT NULL
);
CREATE INDEX changes_by_job ON changes (job_id, id);

CREATE TABLE throughput (
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    minute timestamptz NOT NULL,
    units integer NOT NULL,
    PRIMARY KEY (job_id, minute)
);

-- Counters, as differences that are only ever appended, so that workers never wait for each
-- other. Workers add them up as they go.
CREATE TABLE tallies (
    job_id integer NOT NULL,
    subject text NOT NULL,
    state text NOT NULL,
    detail text NOT NULL,
    count bigint NOT NULL
);
CREATE INDEX tallies_by_job ON tallies (job_id);

CREATE FUNCTION unit_tallies(u units)
RETURNS TABLE (subject text, state text, detail text, count integer)
LANGUAGE sql IMMUTABLE AS $$
    SELECT u.kind, CASE WHEN u.dismissed THEN 'dismissed' ELSE u.state END,
           CASE u.state WHEN 'done' THEN coalesce(u.method, '') ELSE u.stage END, 1
    WHERE u.state <> 'retired' AND NOT u.aside
$$;

CREATE FUNCTION document_tallies(d documents)
RETURNS TABLE (subject text, state text, detail text, count integer)
LANGUAGE sql IMMUTABLE AS $$
    SELECT * FROM (VALUES
        (CASE WHEN d.spooled OR d.parent_id IS NOT NULL THEN 'records' ELSE 'file' END,
         coalesce(d.aside, d.state), CASE
            WHEN d.state IN ('new', 'ready') OR d.state = 'working' AND NOT d.spooled
                THEN d.priority::text
            WHEN d.dismissed THEN 'dismissed' ELSE '' END, 1),
        ('document', coalesce(d.aside, d.state), coalesce(d.recipe, ''),
         d.records - d.failed_records),
        ('document', coalesce(d.aside, CASE
            WHEN d.state IN ('new', 'working', 'ready') THEN d.state
            WHEN d.dismissed THEN 'dismissed' ELSE 'failed' END), '', d.failed_records)
    ) AS rows WHERE d.state <> 'obsolete'
$$;

-- For both tables: triggers that append what each statement changed in the counts.
DO $do$
DECLARE
    target text;
    added text;
    removed text;
    append text := 'INSERT INTO pagemill.tallies '
        'SELECT job_id, subject, state, detail, sum(count) FROM (%s) AS changed '
        'GROUP BY job_id, subject, state, detail HAVING sum(count) <> 0';
    side text := 'SELECT r.job_id, t.subject, t.state, t.detail, %s * t.count AS count '
        'FROM %s r, pagemill.%s_tallies(r) t';
BEGIN
    FOREACH target IN ARRAY ARRAY['unit', 'document'] LOOP
        added := format(side, 1, 'new_rows', target);
        removed := format(side, -1, 'old_rows', target);
        EXECUTE format(
            'CREATE FUNCTION count_%ss() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN '
            'IF TG_OP = ''INSERT'' THEN %s; ELSIF TG_OP = ''DELETE'' THEN %s; ELSE %s; END IF; '
            'RETURN NULL; END $f$',
            target, format(append, added), format(append, removed),
            format(append, added || ' UNION ALL ' || removed));
        EXECUTE format(
            'CREATE TRIGGER count_inserts AFTER INSERT ON %1$ss REFERENCING NEW TABLE AS new_rows '
            'EXECUTE FUNCTION count_%1$ss(); '
            'CREATE TRIGGER count_deletes AFTER DELETE ON %1$ss REFERENCING OLD TABLE AS old_rows '
            'EXECUTE FUNCTION count_%1$ss(); '
            'CREATE TRIGGER count_updates AFTER UPDATE ON %1$ss '
            'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows '
            'EXECUTE FUNCTION count_%1$ss()', target);
    END LOOP;
END
$do$;

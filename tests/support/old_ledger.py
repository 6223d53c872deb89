"""A ledger with an earlier schema, for tests of migrations."""

from alembic import command
from alembic.config import Config

from db import schema

ROWS = """
INSERT INTO jobs (destination, name, marker, settings, recipe, stage_recipes, adopting)
VALUES ('/text', 'text', 'm', '{"kind": "ocr", "source": "/raw", "destination": "/text"}',
        'r', '{}', false);
INSERT INTO runs (job_id, purpose) VALUES (1, 'run');
INSERT INTO documents (job_id, key, size, stamp, modified, priority)
VALUES (1, 'a.txt', 1, 's', 0, 0), (1, 'b.txt', 1, 's', 0, 0);
INSERT INTO attempts (job_id, document_id, number, index, stage, worker_id, outcome)
VALUES (1, 1, 1, 0, 'correct', 1, 'done'), (1, 1, 1, 0, 'correct', 1, 'done');
INSERT INTO faults (job_id, document_id, cause, message, skipped)
VALUES (1, 2, 'damaged', 'Večer', false);
"""


def make_old_ledger(tx, version="0001"):
    """Replace the ledger with one of this version that has one small job. Returns its id."""
    tx.run("DROP SCHEMA IF EXISTS pagemill CASCADE")
    tx.run("CREATE SCHEMA pagemill")
    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(schema.MIGRATIONS))
    command.upgrade(config, "0001")
    tx.run(ROWS)
    command.upgrade(config, version)
    return str(tx.value("SELECT id FROM ledger"))

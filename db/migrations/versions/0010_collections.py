"""Packages, METS files and metadata."""

from alembic import op

revision = "0010"
down_revision = "0009"

SQL = """
-- details and metadata are JSON. The first has a member's place in its package and its own size,
-- or a book's printed labels and the images that METS leaves out.
-- before_mets is true for the rows that exist now, without rewriting them.
ALTER TABLE documents
    ADD details text,
    ADD metadata text,
    ADD metadata_due boolean NOT NULL DEFAULT false,
    ADD before_mets boolean NOT NULL DEFAULT true,
    ADD mets_folder text;
ALTER TABLE documents ALTER before_mets SET DEFAULT false;

-- What a listing has read from inside a file: a package's members, or a METS file's pages.
CREATE TABLE indexes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id integer NOT NULL REFERENCES jobs ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    stamp text NOT NULL,
    content text NOT NULL,
    UNIQUE (job_id, key)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SQL, execution_options={"no_parameters": True})

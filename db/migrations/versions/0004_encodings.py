"""The encoding in which a record file was read, for its KEY.json."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("ALTER TABLE documents ADD encoding text")

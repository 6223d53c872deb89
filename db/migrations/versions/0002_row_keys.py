"""Primary keys for the three tables that had none, and eager vacuuming of the counters."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Logical replication refuses updates and deletes in a table that has no key.
    for table in ("attempts", "faults", "tallies"):
        op.execute(f"ALTER TABLE {table} ADD entry bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
    # Every heartbeat replaces the counters' rows, and a managed server vacuums lazily by default.
    op.execute(
        "ALTER TABLE tallies SET (autovacuum_vacuum_scale_factor = 0, "
        "autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0)"
    )

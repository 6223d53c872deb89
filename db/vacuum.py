"""Old snapshots of other sessions, which keep vacuum from removing the ledger's dead rows."""

from db.connection import Transaction
from pagemill.reports.dashboard.snapshot import VacuumBlocker

OLD_TRANSACTIONS = 50_000
"""Claims slow down with the dead rows, so a snapshot's age is counted in transactions."""


def vacuum_blocker(tx: Transaction) -> VacuumBlocker | None:
    """Who holds the oldest snapshot, if it is old. It reads only what any user may see."""
    row = tx.run(
        """
        SELECT * FROM (
            SELECT format('process %%s (%%s)', pid,
                          coalesce(nullif(application_name, ''), usename)),
                   greatest(age(backend_xmin), age(backend_xid))
            FROM pg_stat_activity
            -- Replicas have no database, and vacuum itself has no user.
            WHERE coalesce(datname = current_database(), true) AND usesysid IS NOT NULL
            UNION ALL
            SELECT 'replication slot ' || slot_name, age(xmin) FROM pg_replication_slots
            UNION ALL
            SELECT 'prepared transaction ' || gid, age(transaction) FROM pg_prepared_xacts
            WHERE database = current_database()
        ) AS held (holder, transactions)
        WHERE transactions >= %(old)s ORDER BY transactions DESC LIMIT 1
        """,
        old=OLD_TRANSACTIONS,
    ).first()
    return VacuumBlocker(*row) if row else None

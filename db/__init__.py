"""The ledger in Postgres. All SQL is here."""

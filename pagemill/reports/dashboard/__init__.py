"""A job's status: a snapshot from the ledger, its health, and the page and JSON that show them."""

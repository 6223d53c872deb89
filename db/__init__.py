"""The ledger. Each query is a function that takes a `Transaction`, and is safe to repeat.

Locks are taken in one order: documents by id, then their units. A row that is `aside` is left out
of the work, because its file is missing, is excluded or must be planned again.
"""

"""The ledger. Each query is a function that takes a `Transaction`, and is safe to repeat.

Locks are taken in one order: documents by id, then their units.
"""

"""The runner, which `pagemill up` keeps going. It starts a ledger's deployed runs when due.

Prefect's own runner kills its runs when it stops, and trusts flow run states to tell what runs.
"""

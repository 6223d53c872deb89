"""A run whose engines are in a Prefect work pool: one coordinator, and workers that come and go."""

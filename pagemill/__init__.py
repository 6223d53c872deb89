"""The library: settings, storage, documents, engines and kinds, free of Prefect and SQL."""

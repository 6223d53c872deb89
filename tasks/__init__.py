"""The steps of a run. Under a flow each is a Prefect task; a bare worker runs them as they are."""

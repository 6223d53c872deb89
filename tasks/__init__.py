"""The steps of a run, and the Prefect tasks that show them."""

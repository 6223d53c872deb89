"""A job as Prefect deployments, with its schedule and notifications."""

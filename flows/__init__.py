"""What runs, in what order: the pipeline, its Prefect flows and their deployments."""

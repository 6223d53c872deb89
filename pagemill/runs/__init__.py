"""A run's limits, policies and figures."""

"""A run's deadlines, stop reasons, stats and outcome."""

"""What the steps of a run share: its context, attempts, heartbeat and deadlines."""

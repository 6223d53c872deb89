"""Installing an engine, checking its host, and starting and stopping its processes."""

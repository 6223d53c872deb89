"""What pagemill writes in DEST, and where. `pagemill.reading` streams the results back."""

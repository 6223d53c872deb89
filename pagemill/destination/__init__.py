"""What pagemill writes in DEST, and where."""

"""Text and record files: reading them, and cutting them into parts."""

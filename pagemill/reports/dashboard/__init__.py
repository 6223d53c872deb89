"""A job at a glance: its snapshot, its health, and the page that shows them."""

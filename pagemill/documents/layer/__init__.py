"""A PDF's embedded text: whether to trust it, and its words."""

"""The page check: a second, cheap look at a page's image, to test what a reader says is on it."""

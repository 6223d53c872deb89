"""What can be told from a page's pixels without reading them."""

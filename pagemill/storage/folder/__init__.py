"""The store for a local or mounted file system."""

"""ZIP and TAR files as folders."""

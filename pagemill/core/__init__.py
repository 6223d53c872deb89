"""The errors, types and small tools that all of pagemill shares. It imports no sibling."""

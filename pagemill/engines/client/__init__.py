"""Sending requests to one server, and reading its replies and its load."""

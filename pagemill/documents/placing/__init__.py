"""Finds where on a page each word of its final text stands, and writes searchable PDFs."""

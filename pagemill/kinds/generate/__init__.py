"""Answering prompts and conversations in bulk."""

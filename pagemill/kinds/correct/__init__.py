"""Repairing noisy OCR text: cutting it up, asking a model and checking its edits."""

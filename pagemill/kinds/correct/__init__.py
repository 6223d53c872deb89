"""Repairing noisy OCR text: cutting it up, asking a model and checking its edits."""

from pagemill.kinds.traits import KindTraits

TRAITS = KindTraits(
    units="chunks", result_field="corrected", corrects_source=True, segment_settings=("sample",)
)

"""Answering prompts and conversations in bulk."""

from pagemill.kinds.traits import KindTraits

TRAITS = KindTraits(
    units="chunks",
    result_field="output",
    segment_settings=("sample", "seed", "template", "first_pages"),
)

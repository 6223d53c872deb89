"""Reading pages: with a model, from a text layer, or with the built-in reader."""

from pagemill.kinds.traits import KindTraits

TRAITS = KindTraits(units="pages", text_suffix=".md")

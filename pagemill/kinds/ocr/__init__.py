"""Reading pages: with a model, from a text layer, or with the built-in reader."""

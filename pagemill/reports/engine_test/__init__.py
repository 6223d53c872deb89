"""`pagemill engine test`: proves that a model's set-up gives the right text, and times it."""

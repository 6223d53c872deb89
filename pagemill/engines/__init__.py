"""Inference servers: starting them, attaching to them and asking them."""

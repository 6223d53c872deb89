"""`pagemill export`: results in the shapes that other tools read. Each format is in `formats/`."""

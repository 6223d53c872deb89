"""One module for each command or small family. Each imports what it needs when it runs."""

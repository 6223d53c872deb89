"""PDFs and image files behind one interface."""

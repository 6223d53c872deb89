"""Opening PDFs and images, judging their pages and rendering them."""

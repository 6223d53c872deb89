"""The built-in reader: RapidOCR's PP-OCR models on the CPU."""

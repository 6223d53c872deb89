"""From placed words to blocks in reading order, for text layers and scans alike."""

"""What differs between inference servers, in one file for each."""

"""What runs in the pool's children. The parent process imports nothing from here."""

"""Using a trained model: opening it, and `detect`, `evaluate` and `export`."""

"""What moves in a camera's view, and how, found without the model."""

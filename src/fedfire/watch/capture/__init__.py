"""Getting frames from a live camera, and buffering the last seconds for a clip."""

"""Getting events to people and programs, at least once."""

"""A run's record as a page with plots."""

"""Versioned files that survive a crash."""

"""Alarm and fault events, and storing them with their pictures and clips."""

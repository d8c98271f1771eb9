"""Reaching a live camera: its transport, its certificate and its login."""

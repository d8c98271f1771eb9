"""Schemes that add named arrays without showing them. No file, socket or clock is used here."""

"""Parties on separate machines: their folders, their set-up, and their two long commands."""

"""Keeping events and pictures in the state folder, on threads that no alarm waits for."""

"""The routes, one part of the console a file."""

"""The ways of adding the sites' arrays without showing them, one scheme a file."""

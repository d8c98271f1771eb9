"""One experiment a file. Each takes the study and returns its findings."""

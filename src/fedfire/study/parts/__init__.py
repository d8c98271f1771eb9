"""One experiment a file. Each takes the lab and gives its findings."""

"""Training with every party on one machine: `fedfire train` and `fedfire demo`."""

"""Training methods: what a site computes, and how the coordinator makes a model of the sum."""

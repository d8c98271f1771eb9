"""Train, evaluate and demo: the parts below, put together."""

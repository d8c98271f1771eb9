"""The coordinator's side of a round. Flower would call it the server."""

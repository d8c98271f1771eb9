"""A site's side of a round. Flower would call it the client."""

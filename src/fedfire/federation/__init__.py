"""The coordinator, the sites, and what they keep and exchange."""

"""Addresses, certificates and the HTTPS listener, for the console and the gateway."""

"""Network plumbing for the console and the gateway: addresses, certificates and listening."""

"""Secure aggregation: keys, messages, encodings and schemes. It uses no file, socket or clock."""

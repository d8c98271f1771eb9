"""A finished run as a record, as sentences, and as a page with plots."""

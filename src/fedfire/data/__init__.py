"""Pictures and labels in: layouts, decoding and splits."""

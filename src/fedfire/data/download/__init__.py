"""Downloading public pictures from where their makers keep them."""

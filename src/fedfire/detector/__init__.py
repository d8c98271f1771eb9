"""Backbones, the model file, and scoring a picture."""

"""Recipes and metrics: what a site computes, and what becomes of the sum."""

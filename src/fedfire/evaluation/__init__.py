"""Scoring labelled pictures, counts that add up across sites, and the metrics from them."""

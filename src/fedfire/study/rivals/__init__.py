"""Detectors in the style of the paper's three rivals. None is a reproduction."""

"""The paper's experiments and rivals, run on the product's own code."""

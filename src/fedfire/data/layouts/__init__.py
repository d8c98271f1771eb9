"""One reader for each way in which labels are kept. `recognition` chooses among them."""

"""Public pictures from where their makers keep them. fedfire ships none of its own."""

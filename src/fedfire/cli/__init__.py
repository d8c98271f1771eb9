"""Arguments in, text out. Heavy imports wait until a command runs."""

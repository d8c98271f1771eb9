"""What each camera has learnt is normal in its view, and its near misses."""

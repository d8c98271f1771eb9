"""What every model has: its file and card, its predictions, tiles and boxes."""

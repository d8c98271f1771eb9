"""What a watch is told: cameras, destinations, masks, calibration and the model."""

"""What every training run has, on one machine or on many: settings, folder, start and finish."""

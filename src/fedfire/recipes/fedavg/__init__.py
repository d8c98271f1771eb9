"""Recipe `fedavg`: federated averaging of a whole network, over many rounds."""

"""The frozen, pretrained networks that turn a picture into tokens."""

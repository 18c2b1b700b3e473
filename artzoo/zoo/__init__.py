"""The catalogue, checkpoints and the Hub. Importing this package does not import torch."""

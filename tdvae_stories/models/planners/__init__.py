"""Planners: the interface, the TD-VAE, and the two baselines."""

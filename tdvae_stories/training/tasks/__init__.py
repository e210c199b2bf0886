"""Training tasks. Each owns its batches, what it caches, and its loss."""

"""A story's events, and the labeller that finds their order in time."""

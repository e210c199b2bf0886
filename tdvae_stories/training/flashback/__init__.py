"""Train the flashback model and the temporal labeller."""

"""The sentence sampler and the beam search."""

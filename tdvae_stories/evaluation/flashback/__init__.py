"""Benchmarks of the flashback model, the temporal labeller and the event extractor."""

"""The one package that knows a causal language model: its layers, attention, cache, sampler and dtypes."""

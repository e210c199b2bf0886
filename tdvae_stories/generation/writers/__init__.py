"""Sources of candidate sentences, and the sampler and KV cache that make a causal model a fast one."""

"""Sources of candidate sentences: the public interface, and the writer that runs a causal model in this process."""

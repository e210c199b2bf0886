"""The critic: a small learnt head that says how likely each sentence is to be faulty, and in what way."""

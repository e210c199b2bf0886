"""Sentence encoders: the interface, Quick-Thoughts, and the token states that it reads."""

"""Storylines: a story's events, the labeller of their time order, and the model that writes stories from them."""

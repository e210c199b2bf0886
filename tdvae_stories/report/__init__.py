"""Results for people to read: a page, a notebook cell, or a terminal. It takes plain values and imports no model."""

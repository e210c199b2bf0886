"""The search that fills a gap in a story, and the writers that offer it sentences."""

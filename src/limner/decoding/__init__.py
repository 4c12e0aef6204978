"""Turns embeddings into words: the search, and every rule on wording."""

"""Reads the words in a picture, and quotes them in its caption."""

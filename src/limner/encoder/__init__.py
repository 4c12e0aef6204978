"""Turns pictures and texts into embeddings with a backbone's two towers."""

"""Joins stored models to a runtime: opens their parts, builds their graphs, and fetches them ahead."""

"""Run a backbone or a stored model."""

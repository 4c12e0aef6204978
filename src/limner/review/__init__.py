"""Chooses among any writer's drafts, cuts what the picture does not bear out, and gives the support."""

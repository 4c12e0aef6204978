"""Pages and files for people to read."""

"""Names what a picture shows, by scoring its embedding against a list of words."""

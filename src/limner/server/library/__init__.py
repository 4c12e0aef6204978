"""The routes of `--library`. A request names a file only by its id, so it can reach no other."""

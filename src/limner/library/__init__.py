"""An index of photos and videos in one SQLite file, which is searched by a sentence or a picture."""

"""Finds images and videos, and decodes them into upright sRGB frames. `reader.py` is the way in."""

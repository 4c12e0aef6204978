"""Find the images that lack alt text in a site's documents, and fill it in.

    walk -> documents (marks -> the format's parser -> a page) -> decisions -> descriptions

`site.py` shows this way. `generators.py` and `addresses.py` say which file an address leads to.
"""

"""The HTTP API and the web page. docs/reference/server.md describes them."""

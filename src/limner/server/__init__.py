"""The HTTP API and the web page. docs/server.md describes them."""

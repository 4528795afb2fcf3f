"""The web page, the HTTP API, and the page that explains captions."""

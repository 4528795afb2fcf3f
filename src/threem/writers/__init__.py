"""Requests in, captions out: a writer for each way that a model can be asked."""

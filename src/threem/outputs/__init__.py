"""Captions into files: a module for each destination."""

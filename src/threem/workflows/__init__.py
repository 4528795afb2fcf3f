"""Whole jobs on a user's own files: tagging a photo library, and filling a site's alt text."""

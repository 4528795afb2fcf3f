"""`threem teach`: a new style as an adapter of its own, so that no old style can change."""

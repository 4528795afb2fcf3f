"""What a model reads of a photo, and its cache."""

"""From raw files to a saved model."""

"""Networks that others trained, and their download."""

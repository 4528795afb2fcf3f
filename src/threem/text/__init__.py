"""Words, styles, notes and lengths. Nothing here needs PyTorch."""

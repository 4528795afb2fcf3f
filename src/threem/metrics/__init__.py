"""Strings in, scores out. Nothing here imports PyTorch."""

"""Beam search, sampling and their rules."""

"""Caption a split, score it, and write the report. Only `split` needs PyTorch."""

"""Writers for chat models, which are asked in plain words: through transformers, or on a server."""

"""The architectures. `architectures.py` lists them, and says what each can do."""

"""Training and teaching a prompted model."""

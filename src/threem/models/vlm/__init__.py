"""A pretrained vision-language model with 3M's style input."""

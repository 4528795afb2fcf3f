"""A pretrained vision-language model that is asked in plain text, so that any voice, note or length can be asked for.

It first describes the photo in one plain sentence, the *scene*. Every caption is written after the photo and the scene.
"""

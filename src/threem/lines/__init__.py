"""The library of lines that were written for scenes, and how one is chosen for a photo."""

"""The trainer and its parts, and the `datasets` map functions."""

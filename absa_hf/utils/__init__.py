"""Atomic writes, locks, environment defaults, HTML rendering and progress bars."""

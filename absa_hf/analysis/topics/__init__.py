"""Topic discovery and assignment."""

"""Loading models from directories and the Hub, uploading them, and their model cards."""

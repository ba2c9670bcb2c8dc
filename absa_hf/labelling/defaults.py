"""The defaults of `suggest` and `audit`. Free of heavy imports, since `--help` shows them."""

DEFAULT_COUNT, DEFAULT_POOL_SIZE = 100, 5_000
DEFAULT_FOLDS, DEFAULT_EPOCHS = 4, 3
OPTIONAL_FIELDS = ("opinions", "categories")

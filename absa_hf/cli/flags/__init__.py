"""The commands and their flags. Free of heavy imports, so that `--help` is instant."""

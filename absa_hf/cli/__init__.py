"""The `absa` command: parsing, dispatch and display."""

"""Reading files and named datasets as records, splitting them, and writing them."""

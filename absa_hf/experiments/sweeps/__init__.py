"""Many runs from one file: recipes times a grid times seeds, and their table."""

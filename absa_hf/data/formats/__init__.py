"""File readers, which yield rows with their locations. `registry.FORMATS` registers them."""

"""Review status: adapters for sheets and labelling tools, which decide what is a gold label."""

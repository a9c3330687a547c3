"""Links at promoters, and what they say about genes."""

"""What groups of links share, and their modules."""

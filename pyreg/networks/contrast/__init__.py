"""What differs between groups: TFs, elements and edges."""

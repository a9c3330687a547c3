"""Single-cell matrices and fragments, in every container."""

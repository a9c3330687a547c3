"""Bulk samples' files: sheets, peaks, reads, expression and priors."""

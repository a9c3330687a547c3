"""From samples to their networks (PECA2)."""

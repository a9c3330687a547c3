"""From replicate networks to one (hReg-CNCC)."""

"""Variants and association results."""

"""Formats that only other tools read."""

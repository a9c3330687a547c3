"""Version numbers."""

VERSION = "0.2.0"

# Of stored results and priors. Raise it with a migration and a file in tests/stored/.
FORMAT_VERSION = 1

"""The types that stages hand each other. Each owns one concept; none parses files."""

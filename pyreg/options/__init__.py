"""Every command's options, declared once.

The keywords, their checks and documentation, the command line, a study's TOML keys and the stored
record all follow from here. Nothing heavy is imported, so that help is quick.
"""

"""pyreg's own results: writing them safely, and opening them again."""

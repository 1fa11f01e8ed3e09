"""Makes this a package, so that no `tests` in a Python's site-packages is taken in its place."""

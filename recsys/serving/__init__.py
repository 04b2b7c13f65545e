"""Online recommendations from a release, as a Python object and over HTTP."""

"""What a workspace stores: sealed artifacts, the records of their checks, and releases."""

"""One self-contained HTML page on a release."""

"""Plumbing that knows nothing of recommendations: errors, ids, blocks and files."""

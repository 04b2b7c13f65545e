"""The event log and the catalogue, and what was known of them at a cutoff."""

"""Each user's events before a cutoff, and the weighted views of them."""

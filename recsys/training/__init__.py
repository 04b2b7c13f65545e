"""From past cutoffs to labelled rows, and from held-out lists to metrics."""

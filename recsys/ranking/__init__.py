"""The second stage: feature selection, the boosted rankers and their blend."""

"""Features of users, items and their groups, and of each pair of user and candidate."""

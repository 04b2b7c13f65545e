"""From scored candidates to the lists that users see."""

"""The first stage: models that propose and score candidates, one to a module."""

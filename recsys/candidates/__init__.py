"""The one assembly: from histories to candidates and their ranker columns."""

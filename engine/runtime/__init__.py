"""Runs agents, tools and transports, and turns what they do into operations for the committer."""

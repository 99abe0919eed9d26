"""Checks new code against the unfinished tasks, before it is deployed."""

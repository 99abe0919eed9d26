"""Runs an agent from the top, while its journal supplies what is already recorded."""

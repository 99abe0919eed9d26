"""Parses, bounds and executes GraphQL operations."""

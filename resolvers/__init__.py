"""The GraphQL operations."""

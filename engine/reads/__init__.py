"""Reads with access checks. GraphQL, the embedded engine and any other protocol show a viewer only what these give."""

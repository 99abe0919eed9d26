"""Follows changes as they commit, for subscriptions."""

"""Queries, mutations and subscriptions. Each decodes its input, calls the engine and shapes the reply."""

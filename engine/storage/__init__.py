"""The write path: transactions, batches and the committer."""

"""The loops that every process runs: the worker, timers, deliveries and notifications, under one supervisor."""

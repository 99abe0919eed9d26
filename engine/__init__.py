"""Runs tasks. `service.py` has the operations, and `lifecycle.py` starts and stops the rest."""

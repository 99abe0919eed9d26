"""Rules: plain functions from loaded rows to changed rows and events. None of them does I/O."""

"""The endpoints `/a2a/AGENT`. They need the extra `a2a`."""

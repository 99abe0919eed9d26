"""Tries each documented limit just below and just above, on a server whose memory and processor time are capped."""

"""Consigne."""

"""Retrying from a call, and forking.

Both follow one principle: a READ after the chosen call runs again, and an effect that may have happened never does.
"""

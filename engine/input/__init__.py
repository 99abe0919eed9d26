"""What callers give to the engine, and its validation."""

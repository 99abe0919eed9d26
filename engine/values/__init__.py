"""The parts of `encoding.Codec` that make a value arrive as it was sent."""

"""What agent code and tools use: definitions, the context and its parts."""

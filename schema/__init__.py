"""The GraphQL types. Most describe a model's row, which resolvers return as it is."""

"""What tests share: a throwaway PostgreSQL, real Consigne processes, and a GraphQL client. None of it needs pytest."""

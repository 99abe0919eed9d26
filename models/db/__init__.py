"""Database access, and the one place where SQLite and PostgreSQL differ."""

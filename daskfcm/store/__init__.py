"""The result store: its schema, and writing and reading it safely."""

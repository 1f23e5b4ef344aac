"""The HTTP routes, bearer-token sessions and JSON serialization."""

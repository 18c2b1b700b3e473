"""The HTTP and WebSocket server of `artzoo serve`. Worker processes import this package without FastAPI."""

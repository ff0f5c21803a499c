"""LiteRT as a runtime. Only `program` loads it."""

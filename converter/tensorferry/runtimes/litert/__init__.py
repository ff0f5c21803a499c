"""LiteRT as a runtime. Only `placing` is for the parent process."""

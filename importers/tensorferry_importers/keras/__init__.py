"""Keras files as a source. Keras loads and traces them in a child process, and what it traces is read as a graph."""

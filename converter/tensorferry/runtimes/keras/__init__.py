"""Keras as a runtime. It also loads and traces the files that are converted."""

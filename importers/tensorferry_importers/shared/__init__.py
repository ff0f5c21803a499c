"""Lowerings that serve ops of both sources."""

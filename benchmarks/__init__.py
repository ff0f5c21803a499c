"""Time tensorferry beside the tools that people use today. `make bench` runs it; docs/performance.md has the method."""

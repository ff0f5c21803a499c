"""One adapter for each runtime, and the child process in which they run."""

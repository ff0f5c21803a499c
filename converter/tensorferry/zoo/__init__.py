"""Converting a whole zoo: finding its models, running them in warm workers, and reporting."""

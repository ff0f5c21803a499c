"""The rules from core ops to builtin ops, by family."""

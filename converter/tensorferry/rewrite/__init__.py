"""How IR is changed: rules that translate between dialects, patterns that edit in place, and passes."""

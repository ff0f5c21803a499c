"""The rules that write core ops as `tf.*` ops, by family."""

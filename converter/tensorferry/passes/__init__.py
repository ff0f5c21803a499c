"""The passes. Each is declared with `graph_pass`, in a file or folder of its own."""

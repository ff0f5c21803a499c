"""The typed functions behind the commands, one module each."""

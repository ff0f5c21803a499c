"""One folder for each target format: its record, its legalizer and its writers."""

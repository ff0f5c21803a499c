"""One folder for each source format: its record, its reader and its lowerings."""

"""From `tf.*` and `tfl.*` ops to core ops. A conversion loads `shared` and the folder of its own source."""

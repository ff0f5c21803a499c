"""IR text, as `tensorferry opt` prints it. TOSA text is IR text too."""

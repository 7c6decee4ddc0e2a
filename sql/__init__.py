"""SQL to read and adapt."""

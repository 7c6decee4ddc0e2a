"""What every model with a completed table of categories shares: keys, reading and add-ons."""

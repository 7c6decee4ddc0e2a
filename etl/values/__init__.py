"""What raw values mean: spellings, markers, codes and column names."""

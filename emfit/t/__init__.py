"""The multivariate t with missing values."""

# Fit a multivariate normal with R's norm or Amelia.
# Arguments: the package, a file of doubles by rows, and the number of columns.
# Prints the seconds that it took, the mean and the covariance.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(arguments[1], character.only = TRUE))
values <- readBin(arguments[2], "double", file.size(arguments[2]) / 8)
x <- matrix(values, ncol = as.integer(arguments[3]), byrow = TRUE)
x[is.nan(x)] <- NA
seconds <- function(work) system.time(work)[["elapsed"]]

if (arguments[1] == "norm") {
  preparing <- seconds(sorted <- prelim.norm(x))
  fitting <- seconds(theta <- em.norm(sorted, showits = FALSE))
  estimates <- unlist(getparam.norm(sorted, theta))
} else {
  preparing <- 0
  fitting <- seconds(fit <- amelia(x, m = 1, boot.type = "none", p2s = 0))
  # Amelia gives its estimates for standardised columns, ordered by their numbers of gaps.
  back <- order(order(colSums(is.na(x))))
  scale <- apply(x, 2, sd, na.rm = TRUE)
  location <- colMeans(x, na.rm = TRUE) + scale * fit$mu[back, 1]
  estimates <- c(location, fit$covMatrices[back, back, 1] * outer(scale, scale))
}
# R's clock ticks in milliseconds.
cat(sprintf("%.17g", c(max(preparing + fitting, 0.001), estimates)))

# Two latent classes from one start, with standard errors. The argument is a CSV file of reports.
# Prints the seconds that poLCA took, and the log-likelihood.
suppressPackageStartupMessages(library(poLCA))
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1]) + 1
set.seed(1)
seconds <- system.time(
  fit <- poLCA(cbind(a, b, c, d) ~ 1, rows, nclass = 2, na.rm = FALSE, verbose = FALSE)
)[["elapsed"]]
cat(sprintf("%.17g", c(max(seconds, 0.001), fit$llik)))

# An adjusted odds ratio by five imputed copies. The argument is a CSV file.
# Prints the seconds that mice, glm and pool took, the log odds ratio and its standard error.
suppressPackageStartupMessages(library(mice))
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1], colClasses = "factor", na.strings = "")
seconds <- system.time({
  copies <- mice(rows, m = 5, seed = 1, printFlag = FALSE)
  pooled <- summary(pool(with(copies, glm(died ~ helmet + age + sex + speed, binomial))))
})[["elapsed"]]
cat(sprintf("%.17g", c(max(seconds, 0.001), pooled$estimate[2], pooled$std.error[2])))

# For trials.py: mice's predictive mean matching of the last column, under log1p, sample by sample.
# The file of doubles is replaced by that column's copies.
arguments <- commandArgs(trailingOnly = TRUE)
file <- arguments[1]
columns <- as.integer(arguments[2])
rows <- as.integer(arguments[3])
copies <- as.integer(arguments[4])

values <- matrix(readBin(file, "double", file.size(file) / 8), ncol = columns, byrow = TRUE)
values[is.nan(values)] <- NA
values[, columns] <- log1p(values[, columns])
drawn <- matrix(0, nrow(values), copies)
set.seed(1)
for (first in seq(1, nrow(values), rows)) {
  own <- first:(first + rows - 1)
  x <- values[own, -columns]
  y <- values[own, columns]
  if (anyNA(x)) {
    imputed <- mice::mice(
      as.data.frame(values[own, ]), m = copies, maxit = 3, method = "pmm", printFlag = FALSE
    )
    for (copy in seq_len(copies)) drawn[own, copy] <- mice::complete(imputed, copy)[, columns]
  } else {
    for (copy in seq_len(copies)) {
      drawn[own, copy] <- replace(y, is.na(y), mice::mice.impute.pmm(y, !is.na(y), x))
    }
  }
}
writeBin(as.vector(expm1(drawn)), file)

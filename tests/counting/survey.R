# Prints the figures stored in test_survey.py. Its argument is a CSV of support.surveys.survey_rows.
suppressMessages(library(survey))
options(digits = 9)
rows <- transform(read.csv(commandArgs(TRUE)[1]), y = as.numeric(belt == "Y"))
show <- function(name, found) cat(name, coef(found), SE(found), "\n")
design <- function(data, ...) svydesign(strata = ~stratum, weights = ~w, data = data, ...)
three <- subset(rows, stratum < 3)
for (each in list(list("fpc", ~psu, ~units), list("fpc, no psu", ~1, ~I(units * 100)))) {
  drawn <- design(three, ids = each[[2]], fpc = each[[3]])
  show(each[[1]], svymean(~y, drawn))
  show("  total", svytotal(~y, drawn))
}
for (rule in c("certainty", "adjust")) {
  options(survey.lonely.psu = rule)
  show(rule, svymean(~y, design(rows, ids = ~psu)))
  show("  with fpc", svymean(~y, design(rows, ids = ~psu, fpc = ~units)))
}
drawn <- design(transform(three, w = ifelse(is.na(sub), 0, sub)), ids = ~psu)
show("subsample", svymean(~y, subset(drawn, !is.na(sub))))
years <- svyby(~y, ~year, design(three, ids = ~psu), svymean, covmat = TRUE)
show("difference", svycontrast(years, c(-1, 0, 0, 1)))
show("ratio", svycontrast(years, quote(`2023` / `2020`)))
show("trend", svycontrast(years, c(-3, -1, 1, 3) / 10))
show("overall", svymean(~y, design(three, ids = ~psu)))
show("total in 2023", svytotal(~y, subset(design(three, ids = ~psu), year == 2023)))

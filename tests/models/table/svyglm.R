# Prints the figures that test_reference_effects.py stores: Rscript svyglm.R NASS_FILE
suppressMessages(library(survey))
d <- subset(
  read.csv(commandArgs(TRUE)[1], na.strings = c("", "U")),
  AGE >= 16 & PARUSE %in% c(0, 2:5) & SEX %in% 1:2 & MAIS %in% 0:6 & ISS %in% 0:75 & RATWGT > 0
)
d <- transform(d, none = 1 * (PARUSE == 0), serious = 1 * (MAIS >= 3), sex = factor(SEX),
               age = cut(AGE, c(16, 25, 65, Inf), right = FALSE), one = 1)
tight <- glm.control(epsilon = 1e-13, maxit = 100)
for (design in list(svydesign(~1, weights = ~one, data = d), svydesign(~PSU, weights = ~RATWGT, data = d))) {
  fit <- function(y, family) {
    svyglm(reformulate(c("none", "sex", "age"), y), design, family = family, control = tight)
  }
  ratio <- function(model) exp(coef(model)[["none"]]) * c(1, SE(model)[["none"]])
  difference <- function(model) {
    gap <- predict(model, transform(d, none = 1), type = "response", se.fit = FALSE) -
      predict(model, transform(d, none = 0), type = "response", se.fit = FALSE)
    weighted.mean(as.numeric(gap), weights(design))
  }
  logistic <- fit("serious", quasibinomial)
  score <- fit("ISS", quasipoisson)
  print(c(ratio(fit("serious", quasipoisson)), ratio(logistic), ratio(score),
          difference(logistic), difference(score)), digits = 9)
}

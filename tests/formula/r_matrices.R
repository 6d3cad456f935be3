# Writes r_matrices.json: simulated rows, and R's design matrices for them.
# Run from this folder: Rscript r_matrices.R
library(splines)
set.seed(1)
simulate <- function(n, spread) data.frame(
  y = round(rexp(n) + 1, 2), x = round(rnorm(n, 5, spread), 2), z = round(runif(n, 1, 3 * spread), 2),
  n = rep_len(c(1, 2, 5, 2, 5), n), tied = rep_len(c(0, 0, 0, 1, 2, 4, 7), n) * spread - (spread - 1),
  g = rep_len(c("a", "b", "c"), n), h = rep_len(c("u", "u", "v", "v"), n), flag = rep_len(c(TRUE, FALSE), n)
)
train <- simulate(14, 1)
new <- simulate(6, 4)  # reaches past both ends of the training range

formulas <- c(
  "y ~ z:x + g + x", "y ~ (x + z + g)^2 - x:z", "y ~ g * h", "y ~ 0 + g + h", "y ~ g / x", "y ~ g %in% h + h",
  "y ~ (x + z) * (h + flag)", "y ~ (x + z) / n", "y ~ . - tied", "y ~ x:g - 1",
  "y ~ I(-x^2) + I(2^-z^2) + I(x %% 2 * 3) + I(-x %/% 2) + I(x - z - n) + I(x / z * n)",
  "y ~ log(z) + log(z, 2) + log10(z) + log1p(z) + sqrt(z) + abs(x - 5) + round(x) + pmin(x, 5, z + 3)",
  "y ~ I(x > 5 & !flag | z < 1.5) + ifelse(g == 'a', x, 0) + I(g %in% c('a', 'c')) + I(flag * z)",
  "y ~ factor(n) + relevel(factor(g), ref = 'b') + relevel(factor(h), 2)",
  "y ~ factor(g, levels = c('c', 'a', 'b'), labels = c('C', 'A', 'B')) + ordered(n)",
  "y ~ C(factor(g), contr.sum) + C(factor(n), contr.helmert)",
  "y ~ cut(x, c(-Inf, 4.5, 5.5, Inf)) + cut(n, c(1, 2, 5), right = FALSE, include.lowest = TRUE)",
  "y ~ x + offset(log(z)) + offset(n)",
  "y ~ scale(x) + scale(z, center = FALSE) + scale(n, center = 2, scale = 3) + scale(tied, scale = FALSE)",
  "y ~ poly(x, 4) + poly(z, 2, raw = TRUE)", "y ~ poly(x, z, degree = 2)", "y ~ poly(x, 2) * h",
  "y ~ ns(x, 1) + ns(z, 2)", "y ~ ns(x, df = 3)", "y ~ ns(x, df = 6)", "y ~ 0 + ns(x, 4, intercept = TRUE)",
  "y ~ ns(x, knots = c(5, 4.5))", "y ~ ns(x, 3, Boundary.knots = c(4, 6))", "y ~ ns(tied, 3)",
  "y ~ ns(log(z), 3):h", "y ~ ns(x, knots = c(5, 5))",
  "y ~ bs(x)", "y ~ bs(x, df = 6)", "y ~ bs(x, df = 3, degree = 1)", "y ~ bs(tied, df = 5)",
  "y ~ 0 + bs(x, knots = 5, degree = 2, intercept = TRUE, Boundary.knots = c(0, 9))"
)
answer <- function(text) suppressWarnings({
  frame <- model.frame(as.formula(text), train)
  right <- delete.response(terms(frame))  # carries the learned state, as in predict()
  later <- model.frame(right, new, xlev = .getXlevels(right, frame))
  fitted <- model.matrix(right, frame)
  list(
    formula = text, train = unname(fitted),
    new = unname(model.matrix(right, later, attr(fitted, "contrasts"))), offset = model.offset(later)
  )
})
cases <- lapply(formulas, function(text) jsonlite::toJSON(answer(text), digits = I(12), auto_unbox = TRUE, null = "null"))
writeLines(c(
  sprintf('{"r": "%s",', R.version.string),
  sprintf('"train": %s,', jsonlite::toJSON(train, dataframe = "columns")),
  sprintf('"new": %s,', jsonlite::toJSON(new, dataframe = "columns")),
  '"cases": [', paste(cases, collapse = ",\n"), "]}"
), "r_matrices.json")

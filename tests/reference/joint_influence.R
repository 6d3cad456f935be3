# Writes joint_influence.json: Rscript joint_influence.R, in this folder. The rows are simulated.
library(survival)
set.seed(3)
rows <- data.frame(x = round(rnorm(60), 2), z = round(rnorm(60), 2), g = rep(c("a", "b"), 30))
rows$w <- round(rows$x + rows$z / 2 + rnorm(60) / 2, 2)
rows$time <- ceiling(rexp(60, exp(0.7 * rows$x)) * 8)
rows$status <- rbinom(60, 1, 0.8)
fit <- coxph(Surv(time, status) ~ x + z + w + strata(g), rows)
moves <- residuals(fit, "dfbeta")
rows$cooks <- rowSums(moves %*% solve(vcov(fit)) * moves) / 3
listed <- function(values) paste0("[", paste(if (is.character(values)) dQuote(values, FALSE) else signif(values, 8), collapse = ","), "]")
writeLines(paste0(
  '{"r":"', R.version.string, '","vif":', listed(diag(solve(cov2cor(vcov(fit))))),
  ',"dfbeta":[', paste(apply(moves, 2, listed), collapse = ","), '],"rows":{',
  paste0('"', names(rows), '":', sapply(rows, listed), collapse = ","), "}}"
), "joint_influence.json")

# Fits and predicts each formula in a loop over folds, with lme4. Prints the CPU seconds for one fit.
# Usage: Rscript mixed_loop.R table.csv family held_out_by folds formula...
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
unit <- if (arguments[3] == "g") table$g else seq_len(nrow(table))
folds <- seq_len(as.integer(arguments[4]))
formulas <- lapply(arguments[-(1:4)], as.formula)
refit <- function(formula, rows, test) {
  fit <- if (arguments[2] == "gaussian") lmer(formula, rows, REML = FALSE) else glmer(formula, rows, binomial)
  predict(fit, test, allow.new.levels = TRUE)
}
quietly <- function(work) invisible(suppressMessages(suppressWarnings(work)))
quietly(refit(y ~ x0 + (1 | h), table[1:1000, ], table[1:9, ]))  # loads what the first fit needs
taken <- system.time(quietly(for (formula in formulas) for (fold in folds) {
  test <- unit %% 10 == fold %% 10
  refit(formula, table[!test, ], table[test, ])
}))
cat(taken[["user.self"]] / length(formulas) / length(folds))

# The R side of speed.py's large factors: 10 x 5 folds with fixest, which sweeps the factor `level` out.
# Usage: Rscript fixest_loop.R table.csv family formula... prints the least seconds of two runs.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
family <- arguments[2]
candidates <- lapply(sub("+ level", "| level", arguments[-(1:2)], fixed = TRUE), as.formula)
fixest::setFixest_nthreads(1)
fixest::setFixest_notes(FALSE)
fit <- function(formula, rows) if (family == "gaussian") fixest::feols(formula, rows) else fixest::feglm(formula, rows, family)

validate <- function() for (again in 1:5) {
  folds <- sample(rep_len(1:10, nrow(table)))
  for (fold in 1:10) {
    train <- table[folds != fold, ]
    test <- table[folds == fold, ]
    for (formula in candidates) predict(fit(formula, train), test)
  }
}
set.seed(1)
cat(min(replicate(2, system.time(validate())[["elapsed"]])))

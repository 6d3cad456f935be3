# The least that R can do: bare matrix fits in a loop over folds. Prints the seconds taken.
# Usage: Rscript refit_loop.R table.csv family folds width...
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
y <- table$y
designs <- lapply(as.integer(arguments[-(1:3)]), function(width) cbind(1, as.matrix(table[, 1:width])))
held_out <- lapply(seq_len(as.integer(arguments[3])), function(fold) sample(length(y), length(y) / 10))
loss <- function(x, test) {
  if (arguments[2] == "gaussian") return(mean((y[test] - x[test, ] %*% .lm.fit(x[-test, ], y[-test])$coefficients)^2))
  p <- plogis(x[test, ] %*% glm.fit(x[-test, ], y[-test], family = binomial())$coefficients)
  -mean(dbinom(y[test], 1, p, log = TRUE))
}
cat(min(replicate(2, system.time(for (x in designs) for (test in held_out) loss(x, test))[["elapsed"]])))

# R's usual fit of each outcome in a loop over folds, on ready matrices. Prints the CPU seconds taken.
# Usage: Rscript outcomes.R table.csv family folds width...
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
family <- arguments[2]
invisible(loadNamespace(switch(family, cox = "survival", ordinal = "MASS", multinomial = "nnet", tweedie = "statmod", "pscl")))
y <- switch(family, cox = survival::Surv(table$y, table$died), ordinal = , multinomial = factor(table$y), table$y)
z <- table$x0
designs <- lapply(as.integer(arguments[-(1:3)]), function(width) as.matrix(table[, 1:width]))
held_out <- lapply(seq_len(as.integer(arguments[3])), function(fold) sample(nrow(table), nrow(table) / 10))
# Each only fits. Predicting and scoring the held-out rows is left to selreport's side.
fit <- switch(family,
  cox = function(x, y, z) survival::coxph.fit(x, y, NULL, NULL, NULL, survival::coxph.control(), NULL, "efron", NULL, resid = FALSE),
  ordinal = function(x, y, z) MASS::polr(y ~ x),
  multinomial = function(x, y, z) nnet::multinom(y ~ x, trace = FALSE),
  zip = function(x, y, z) pscl::zeroinfl(y ~ x | z),
  zinb = function(x, y, z) pscl::zeroinfl(y ~ x | z, dist = "negbin"),
  tweedie = function(x, y, z) glm(y ~ x, family = statmod::tweedie(1.5, 0)))
invisible(fit(designs[[1]][1:300, ], y[1:300], z[1:300]))
cat(sum(system.time(for (x in designs) for (test in held_out) fit(x[-test, ], y[-test], z[-test]))[1:2]))

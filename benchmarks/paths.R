# The R side of paths.py: Rscript paths.R TASK RUNS FILE ... prints the least CPU seconds of the runs.
# For the task "formula", FILE is a CSV file and a formula follows. For the others it holds doubles, column by
# column with the response last, and its rows and columns follow.
arguments <- commandArgs(trailingOnly = TRUE)
if (arguments[1] == "formula") {
  data <- read.csv(arguments[3], na.strings = c("NA", ""), stringsAsFactors = TRUE, check.names = FALSE)
} else {
  rows <- as.integer(arguments[4])
  columns <- as.integer(arguments[5])
  data <- as.data.frame(matrix(readBin(arguments[3], "double", rows * columns), rows))
  names(data)[columns] <- "y"
}

# As many fits as 10 x 5 folds, on a design that is made once.
repeated <- function() {
  frame <- model.frame(as.formula(arguments[4]), data)
  x <- model.matrix(terms(frame), frame)[, -1]
  y <- model.response(frame)
  family <- if (length(unique(y)) == 2) "binomial" else "gaussian"
  for (again in 1:5) glmnet::cv.glmnet(x, y, family = family, nfolds = 10)
}

penalised <- function(alpha) glmnet::cv.glmnet(as.matrix(data[-columns]), data$y, alpha = alpha, nfolds = 10)

# One search on all rows, and one in each of 10 x 5 folds. It does not predict the held-out rows.
subsets <- function() {
  x <- as.matrix(data[-columns])
  leaps::regsubsets(x, data$y, nvmax = ncol(x))
  for (again in 1:5) {
    folds <- sample(rep_len(1:10, rows))
    for (fold in 1:10) leaps::regsubsets(x[folds != fold, ], data$y[folds != fold], nvmax = ncol(x))
  }
}

task <- switch(arguments[1], lasso = function() penalised(1), ridge = function() penalised(0), leaps = subsets, formula = repeated)
invisible(loadNamespace(if (arguments[1] == "leaps") "leaps" else "glmnet"))
set.seed(1)
cat(min(replicate(as.integer(arguments[2]), sum(system.time(task())[1:2]))))

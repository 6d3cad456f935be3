# The R side of paths.py: Rscript paths.R TASK FILE ROWS COLUMNS RUNS prints the least CPU seconds of the runs.
# FILE holds doubles, column by column, with the response last.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[3])
columns <- as.integer(arguments[4])
data <- as.data.frame(matrix(readBin(arguments[2], "double", rows * columns), rows))
names(data)[columns] <- "y"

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

task <- switch(arguments[1], lasso = function() penalised(1), ridge = function() penalised(0), leaps = subsets)
invisible(loadNamespace(if (arguments[1] == "leaps") "leaps" else "glmnet"))
set.seed(1)
cat(min(replicate(as.integer(arguments[5]), sum(system.time(task())[1:2]))))

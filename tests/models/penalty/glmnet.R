# Writes glmnet.json: simulated data, and glmnet's coefficients for them. Run it in this folder.
library(glmnet)
set.seed(1)
cases <- list()
for (shape in list(c(40, 5), c(20, 30))) {
  n <- shape[1]
  x <- round(matrix(rnorm(n * shape[2]), n) * rep(seq_len(shape[2]), each = n) + rnorm(n), 1)
  w <- sample(1:4, n, replace = TRUE)
  o <- round(runif(n, -0.3, 0.3), 1)
  eta <- 0.5 * x[, 1] - 0.3 * x[, 2] + o
  y <- list(gaussian = round(5 * (eta + rnorm(n)), 1), binomial = rbinom(n, w, plogis(eta)) / w,
            poisson = rpois(n, exp(eta)))
  fits <- list()
  for (family in names(y)) for (alpha in c(1, 0.4, 0)) {
    response <- if (family == "binomial") cbind(1 - y$binomial, y$binomial) else y[[family]]
    fit <- glmnet(x, response, family, weights = w, offset = o, alpha = alpha, lambda = c(0.2, 0.05),
                  control = list(thresh = 1e-20, maxit = 1e8))
    fits[[length(fits) + 1]] <- list(family = family, alpha = alpha, penalties = fit$lambda,
                                     coefficients = signif(unname(t(as.matrix(coef(fit)))), 8))
  }
  cases[[length(cases) + 1]] <- list(x = x, w = w, o = o, y = y, fits = fits)
}
made_by <- paste0(R.version.string, ", glmnet ", packageVersion("glmnet"))
jsonlite::write_json(list(made_by = made_by, cases = cases), "glmnet.json", auto_unbox = TRUE, digits = NA)

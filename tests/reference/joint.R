# Simulates joint.csv and writes R's answers on it to joint.json. Run in this folder: Rscript joint.R
suppressMessages({library(survival); library(MASS); library(nnet); library(pscl); library(jsonlite)})
set.seed(17)
n <- 200
d <- data.frame(x = round(rnorm(n), 2), z = round(rlnorm(n, 0, 0.7), 2), g = sample(c("a", "b", "c"), n, TRUE),
  w = sample(1:3, n, TRUE), v = round(runif(n, 0.3, 3), 1), o = round(runif(n, -0.5, 1), 1), unit = rep(1:40, each = 5))
eta <- 0.6 * d$x - 0.2 * d$z + 0.5 * (d$g == "b")
lived <- ceiling(rexp(n, exp(eta) / 10)); followed <- sample(2:30, n, TRUE)
d$months <- pmin(lived, followed); d$died <- 1 * (lived <= followed)
d$rating <- findInterval(2 * eta + rlogis(n), c(-1.5, 0, 1)) + 1
d$choice <- c("p", "q", "r")[max.col(cbind(0, d$x, eta - d$x) - log(matrix(rexp(3 * n), n)))]
counted <- runif(n) > plogis(d$x / 2 - 0.8)
d$visits <- rpois(n, exp(1.2 + eta + d$o)) * counted
d$claims <- rnegbin(n, exp(1.8 + eta + d$o), 3) * counted
write.csv(d, "joint.csv", row.names = FALSE, quote = FALSE)

# Each gives estimates, their covariance, each row's weighted scores, and predictions for the first rows.
new <- d[1:6, ]
cox <- function(f, d) {
  m <- coxph(f, d, weights = .w, robust = FALSE, model = TRUE, control = coxph.control(eps = 1e-11))
  curves <- lapply(1:6, function(row) summary(survfit(m, new[row, ], conf.type = "log-log"), times = 6))
  at <- function(name) 1 - sapply(curves, `[[`, name)
  list(m = m, estimates = coef(m), covariance = vcov(m), scores = resid(m, "score") * d$.w, predicted = at("surv"),
    low = at("upper"), high = at("lower"))
}
ordinal <- function(f, d) {
  d$rating <- ordered(d$rating)
  m <- polr(f, d, weights = .w, Hess = TRUE, control = list(reltol = 1e-15, maxit = 1000))
  frame <- model.frame(m); x <- model.matrix(m)[, -1]; k <- as.integer(d$rating)
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  own <- function(b) {
    eta <- drop(x %*% b[seq_len(ncol(x))]) + offset; cuts <- c(-Inf, b[-seq_len(ncol(x))], Inf)
    d$.w * log(plogis(cuts[k + 1] - eta) - plogis(cuts[k] - eta))
  }
  b <- c(coef(m), m$zeta)
  list(m = m, estimates = b, covariance = vcov(m), scores = slopes(own, b), predicted = fitted(m)[1:6, ])
}
multinomial <- function(f, d) {
  m <- multinom(f, d, weights = .w, Hess = TRUE, reltol = 1e-15, maxit = 1000, trace = FALSE)
  x <- model.matrix(f, d); misses <- resid(m) * d$.w
  list(m = m, estimates = c(t(coef(m))), covariance = vcov(m), scores = cbind(x * misses[, 2], x * misses[, 3]),
    predicted = fitted(m)[1:6, ])
}
inflated <- function(dist) function(f, d) {
  m <- zeroinfl(f, d, weights = .w, dist = dist, x = TRUE, reltol = 1e-15)
  own <- function(b) {
    mean <- exp(m$x$count %*% b[1:5] + m$offset$count)
    zero <- plogis(m$x$zero %*% b[6:7] + if (is.null(m$offset$zero)) 0 else m$offset$zero)
    count <- if (dist == "negbin") dnbinom(m$y, exp(b[8]), mu = mean) else dpois(m$y, mean)
    structure(drop(d$.w * log(zero * (m$y == 0) + (1 - zero) * count)), mean = (1 - zero) * mean)
  }
  # zeroinfl leaves the weights out of its gradient for theta, and stops short. So there its fit is finished.
  best <- m$optim
  if (dist == "negbin" && any(d$.w != 1))
    best <- optim(best$par, function(b) sum(own(b)), function(b) colSums(slopes(own, b)), method = "BFGS", hessian = TRUE,
      control = list(fnscale = -1, reltol = 1e-15))
  m$loglik <- best$value
  list(m = m, estimates = best$par[1:7], covariance = solve(-best$hessian), scores = slopes(own, best$par),
    predicted = attr(own(best$par), "mean")[1:6])
}
slopes <- function(f, b) sapply(seq_along(b), function(j) { h <- 1e-5 * (seq_along(b) == j); (f(b + h) - f(b - h)) / 2e-5 })
fits <- list(cox = cox, ordinal = ordinal, multinomial = multinomial, zip = inflated("poisson"), zinb = inflated("negbin"))

formulas <- list(
  c("cox", "Surv(months, died) ~ x + z + g"), c("cox", "Surv(months, died) ~ x + z + offset(o) + strata(g)"),
  c("ordinal", "rating ~ x + z + g + offset(o)"), c("multinomial", "choice ~ x + z + g"),
  c("zip", "visits ~ x + z + g + offset(o) | x + offset(o / 2)"), c("zinb", "claims ~ x + z + g + offset(o) | x"))
settings <- list(plain = list(), weights = list(weights = "w"), sampled = list(sampling_weights = "v"), grouped = list(group = "unit"))
cases <- list()
for (one in formulas) for (name in names(settings)) {
  d$.w <- switch(name, weights = d$w, sampled = d$v / mean(d$v), rep(1, n))
  fit <- fits[[one[1]]](as.formula(one[2]), d)
  filling <- switch(name, sampled = crossprod(fit$scores), grouped = crossprod(rowsum(fit$scores, d$unit)) * 40 / 39)
  covariance <- if (is.null(filling)) fit$covariance else fit$covariance %*% filling %*% fit$covariance
  cases[[length(cases) + 1]] <- c(list(name = name, formula = one[2], options = c(list(family = one[1]), settings[[name]]),
    loglik = c(logLik(fit$m)), estimates = unname(fit$estimates), predicted = unname(fit$predicted),
    std_errors = unname(sqrt(diag(covariance))[seq_along(fit$estimates)])), if (is.null(filling)) fit[names(fit) %in% c("low", "high")])
}
writeLines(toJSON(list(r = R.version.string, cases = cases), digits = 10, auto_unbox = TRUE), "joint.json")

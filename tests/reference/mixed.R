# Simulates a table and writes what lme4 and pbkrtest make of it: mixed.csv and mixed.json.
# Usage: Rscript mixed.R [FOLDER TABLES]. With arguments it writes that many harder tables instead.
suppressMessages({library(lme4); library(jsonlite)})

simulate_table <- function(groups, sds, unit, level) {
  a <- rep(seq_len(groups), sample(c(1, 1, 3, 6, 10, 18), groups, replace = TRUE))
  n <- length(a)
  d <- data.frame(a, b = sample(3, n, TRUE), c = sample(2, n, TRUE), h = sample(9, n, TRUE),
                  x = rnorm(n), z = rlnorm(n), v = rnorm(groups)[a], f = sample(c("p", "q", "r"), n, TRUE),
                  w = rlnorm(n, 0, 0.5), trials = sample(12, n, TRUE))
  effect <- function(...) { g <- as.integer(interaction(..., drop = TRUE)); rnorm(max(g))[g] }
  eta <- with(d, 0.5 * x + 0.1 * z + 0.4 * v + 0.3 * (f == "q") + sds[1] * effect(a) + sds[2] * effect(a) * x +
                sds[3] * (effect(a, b) + effect(a, b, c) + effect(h) + effect(a, f)))
  d$y <- unit * (20 + eta + rnorm(n))
  d$size <- exp(1 + (eta + rnorm(n)) / 3 / max(1, sds))
  eta <- eta / max(1, sds / 2) + level
  d$event <- rbinom(n, 1, plogis(eta))
  d$hits <- rbinom(n, d$trials, plogis(eta))
  d$count <- rpois(n, d$w * exp(pmin(eta + 2 * max(level, 0), 12)))
  d[] <- lapply(d, function(column) if (is.double(column)) signif(column, 5) else column)
  d
}

MODELS <- list(
  list("y ~ x + z + v + f + (1 | a)", "gaussian"),
  list("y ~ x + v + (x | a)", "gaussian"),
  list("y ~ x + z + (z || a)", "gaussian"),
  list("y ~ x + f + (f | h)", "gaussian"),
  list("y ~ x + v + (1 | a/b/c)", "gaussian"),
  list("y ~ x + v + (x | a) + (1 | h)", "gaussian"),
  list("y ~ x + v + offset(z) + (1 | a)", "gaussian", "w"),
  list("log(size) ~ x + v + (1 | a)", "gaussian"),
  list("event ~ x + z + v + (1 | a)", "binomial"),
  list("cbind(hits, trials - hits) ~ x + v + (x | a)", "binomial"),
  list("count ~ x + z + v + offset(log(w)) + (1 | a/b)", "poisson"),
  list("count ~ x + f + (1 | a) + (x || h)", "poisson")
)

# Of each coefficient, from the parts that pbkrtest's SATmodcomp uses. They fail in very large or small units.
satterthwaite <- function(fit) {
  parts <- pbkrtest:::compute_auxiliary(fit)
  sapply(seq_along(fixef(fit)), function(j) {
    slopes <- sapply(parts$jacobian_list, function(one) one[j, j])
    2 * parts$vcov_beta[j, j]^2 / drop(slopes %*% parts$vcov_varpar %*% slopes)
  })
}

answer <- function(model, d) {
  form <- as.formula(model[[1]])
  d$weight <- if (length(model) > 2) d[[model[[3]]]] else 1
  if (linear <- model[[2]] == "gaussian") {
    # Each optimiser sometimes stops on the boundary, short of the maximum. pbkrtest evaluates the call again.
    best <- function(reml) {
      fits <- lapply(c("bobyqa", "nloptwrap", "Nelder_Mead"), function(optimizer) do.call(lmer, c(
        list(formula = form, data = d, REML = reml, control = lmerControl(optimizer)),
        if (length(model) > 2) list(weights = d$weight))))
      fits[[which.max(sapply(fits, logLik))]]
    }
    likeliest <- best(FALSE)
    fit <- best(TRUE)
  } else {
    likeliest <- fit <- glmer(form, d, model[[2]], control = glmerControl("bobyqa", tolPwrss = 1e-11))
  }
  df <- if (linear && length(model) == 2) satterthwaite(fit)
  list(formula = model[[1]], family = model[[2]], weights = if (length(model) > 2) model[[3]],
       loglik = as.numeric(logLik(likeliest)), k = attr(logLik(likeliest), "df"), singular = isSingular(fit),
       restricted = as.numeric(logLik(fit)),
       estimates = I(unname(fixef(fit))), errors = I(unname(sqrt(diag(as.matrix(vcov(fit)))))), df = df,
       variances = I(sort(unname(unlist(lapply(VarCorr(fit), diag))))), sigma = sigma(fit),
       seen = unname(head(predict(fit), 8)), unseen = unname(head(predict(fit, re.form = NA), 8)))
}

write_answers <- function(d, path) {
  write.csv(d, paste0(path, ".csv"), row.names = FALSE, quote = FALSE)
  answers <- lapply(MODELS, function(one) tryCatch(suppressMessages(suppressWarnings(answer(one, d))),
                                                   error = function(e) message(path, ": ", one[[1]], ": ", conditionMessage(e))))
  write_json(list(lme4 = as.character(packageVersion("lme4")), models = Filter(length, answers)),
             paste0(path, ".json"), auto_unbox = TRUE, digits = I(10), null = "null")
}

arguments <- commandArgs(TRUE)
if (!length(arguments)) {
  set.seed(1)
  write_answers(simulate_table(30, c(0.9, 0.5, 0.4), 1, 0), "mixed")
}
for (seed in seq_len(if (length(arguments)) as.integer(arguments[2]) else 0)) {
  set.seed(seed)
  sds <- c(sample(c(0, 0.05, 1, 3, 300), 1), sample(c(0, 0.3, 2), 2, TRUE))
  d <- simulate_table(sample(c(8, 20, 50), 1), sds, sample(10^c(-8, 0, 9), 1), sample(c(-4, -2, 0, 2), 1))
  write_answers(d, file.path(arguments[1], seed))
}

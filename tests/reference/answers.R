# Simulates simulated.csv and writes R's answers on it to answers.json. Run in this folder: Rscript answers.R
suppressMessages({library(MASS); library(splines); library(lmtest); library(car); library(sandwich); library(jsonlite);
  library(logistf); library(survey)})
set.seed(11)
n <- 120
d <- data.frame(
  x = round(rnorm(n), 3), z = round(runif(n, 1, 5), 3), g = sample(c("a", "b", "c"), n, TRUE),
  w = sample(1:4, n, TRUE), exposure = round(runif(n, 1, 20), 1), trials = sample(3:12, n, TRUE),
  unit = rep(1:24, each = 5), day = 1:n, fold = sample(rep(1:5, n / 5)))
eta <- 0.6 * d$x + 0.2 * d$z + 0.4 * (d$g == "b")
d$y <- round(10 + 3 * eta + rnorm(n) * (0.5 + d$z / 3), 3)
d$positive <- round(rgamma(n, 5, 5 / exp(1 + eta / 2)), 3)
d$count <- rpois(n, d$exposure * exp(eta - 2))
d$spread <- rnegbin(n, exp(1 + eta), 2)
d$answer <- ifelse(runif(n) < plogis(2 * eta - 1.5), "yes", "no")
d$hits <- rbinom(n, d$trials, plogis(eta - 1))
d$big <- 1e7 + 1e6 * d$x
d$twice <- 2 * d$x
write.csv(d, "simulated.csv", row.names = FALSE)
d <- read.csv("simulated.csv", stringsAsFactors = TRUE)

tight <- glm.control(epsilon = 1e-13, maxit = 200)
fit <- function(case, rows) {
  f <- as.formula(case$formula)
  rows$.w <- if (is.null(case$options$weights)) rep(1, nrow(rows)) else rows[[case$options$weights]]
  family <- case$options$family
  if (family == "negbin") return(glm.nb(f, rows, control = glm.control(epsilon = 1e-11, maxit = 200)))
  if (family == "gaussian" && is.null(case$options$link)) return(lm(f, rows, weights = .w))
  make <- list(gaussian = gaussian, binomial = binomial, poisson = poisson, gamma = Gamma)[[family]]
  link <- if (!is.null(case$options$link)) case$options$link else if (family == "binomial") "logit" else "log"
  model <- glm(f, do.call(make, list(link)), rows, weights = .w, control = tight)
  # Started at the optimum, so that the working weights are those of the final estimate.
  glm(f, do.call(make, list(link)), rows, weights = .w, control = tight, start = coef(model))
}
case <- function(formula, family, ...) list(formula = formula, options = list(family = family, ...))
cases <- list(
  linear = case("y ~ x + z + g", "gaussian"),
  weighted = case("y ~ x + z + g", "gaussian", weights = "w"),
  linear_offset = case("y ~ x + g + offset(z)", "gaussian"),
  no_intercept = case("y ~ 0 + x + z", "gaussian"),
  large_units = case("y ~ big + I(big^2) + z", "gaussian"),
  aliased = case("y ~ x + twice + z", "gaussian"),
  splines = case("y ~ ns(x, 3) + bs(z, df = 4) + g", "gaussian"),
  spline_interaction = case("y ~ ns(z, 2) * g + x", "gaussian"),
  centred_without_margin = case("y ~ x + I(scale(z)^2)", "gaussian"),
  gaussian_log = case("positive ~ x + z", "gaussian", link = "log"),
  logit = case("answer ~ x + z + g", "binomial"),
  logit_large_units = case("answer ~ big + I(big^2)", "binomial"),
  logit_splines = case("answer ~ ns(x, 2) + z", "binomial"),
  probit = case("answer ~ x + z", "binomial", link = "probit"),
  cloglog = case("answer ~ x + z", "binomial", link = "cloglog"),
  trials = case("cbind(hits, trials - hits) ~ x + g", "binomial"),
  proportion = case("I(hits / trials) ~ x + g", "binomial", weights = "trials"),
  poisson = case("count ~ x + g + offset(log(exposure))", "poisson"),
  poisson_weighted = case("count ~ x + z", "poisson", weights = "w"),
  negbin = case("spread ~ x + z + g", "negbin"),
  gamma = case("positive ~ x + z + g", "gamma"),
  gamma_inverse = case("positive ~ x + z", "gamma", link = "inverse"))

answers <- lapply(cases, function(case) suppressWarnings({
  model <- fit(case, d)
  held_out <- numeric(n)
  for (k in 1:5) {
    train <- d[d$fold != k, ]
    test <- d[d$fold == k, ]
    if (grepl("scale", case$formula)) {  # R does not carry scale()'s state inside I(), so do it by hand
      refit <- lm(y ~ x + I((z - mean(train$z))^2), train)
    } else refit <- fit(case, train)
    held_out[d$fold == k] <- predict(refit, test, type = "response")
  }
  c(case, list(
    k = attr(logLik(model), "df"), loglik = as.numeric(logLik(model)), aic = AIC(model), bic = BIC(model),
    estimates = unname(coef(model)), std_errors = unname(sqrt(diag(vcov(model)))), fitted = head(unname(fitted(model)), 10),
    held_out = held_out, max_cooks = max(cooks.distance(model)), max_leverage = max(hatvalues(model))))
}))

linear <- fit(cases$linear, d)
logit <- fit(cases$logit, d)
errors <- function(v) unname(sqrt(diag(v)))
apart <- transform(d, event = answer == "yes" & day > 6, rare = day <= 6)
drawn <- svydesign(~1, weights = ~exposure, data = d)
surveyed <- function(model) list(estimates = unname(coef(model)), std_errors = errors(vcov(model)))
tests <- list(
  adj_r2 = summary(linear)$adj.r.squared, p_values = unname(coef(summary(linear))[, 4]),
  intervals = unname(confint(linear)), hc3 = errors(vcovHC(linear, "HC3")),
  hc3_poisson = errors(vcovHC(fit(cases$poisson, d), "HC3")),
  cluster = errors(vcovCL(linear, d$unit, "HC1")), cluster_logit = errors(vcovCL(logit, d$unit, "HC1")),
  newey_west_4 = errors(NeweyWest(linear, lag = 4, prewhite = FALSE, adjust = TRUE)),
  gvif = unname(vif(linear)[, 1]), gvif_logit = unname(vif(logit)[, 1]),
  breusch_pagan = unname(bptest(linear)$statistic), breusch_pagan_p = unname(bptest(linear)$p.value),
  breusch_pagan_aliased = unname(bptest(lm(y ~ x + z, d))$statistic),
  reset = unname(resettest(linear)$statistic), reset_p = resettest(linear)$p.value,
  durbin_watson = unname(dwtest(linear)$statistic),
  breusch_godfrey_1 = unname(bgtest(linear)$statistic), breusch_godfrey_1_p = bgtest(linear)$p.value,
  firth = unname(coef(logistf(event ~ x + g + rare, apart, pl = FALSE, control = logistf.control(xconv = 1e-10, gconv = 1e-10)))),
  separated_loglik = as.numeric(logLik(suppressWarnings(glm(event ~ x + g + rare, binomial, apart, control = tight)))),
  survey_linear = surveyed(svyglm(y ~ x + z, drawn)),
  survey_logit = surveyed(svyglm(answer ~ x + z, drawn, family = quasibinomial, control = tight)),
  survey_poisson = surveyed(svyglm(count ~ x + z, drawn, family = quasipoisson, control = tight)),
  studentised = unname(rstudent(linear)), studentised_poisson = unname(rstudent(fit(cases$poisson, d))))
write_json(list(r = R.version.string, cases = answers, tests = tests), "answers.json", digits = 12, auto_unbox = TRUE, na = "null")

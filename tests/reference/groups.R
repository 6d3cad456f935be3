# Simulates groups.csv, and writes what lme4 and performance say of it to groups.json. Run it in this folder.
suppressMessages({library(lme4); library(performance)})
set.seed(4)
g <- rep(1:16, times = rep(c(6, 8, 10, 12), 4)); n <- length(g)
d <- data.frame(g = paste0("unit-", LETTERS[g]), h = paste0("rater-", seq_len(n) %% 6), x = round(rnorm(n), 3), w = round(rnorm(16), 3)[g])
a <- rnorm(16); eta <- d$x + d$w / 2 + a[g]
d$y <- round(eta + (a / 3 + rnorm(16, sd = 0.6))[g] * d$x + rnorm(n), 3)
d$crossed <- round(eta + rnorm(6)[1 + seq_len(n) %% 6] + rnorm(n), 3)
d$count <- rpois(n, exp(1 + eta / 2))
d$event <- rbinom(n, 1, plogis(eta))
d$hits <- rbinom(n, 5, plogis(eta))
d$misses <- 5 - d$hits
write.csv(d, "groups.csv", row.names = FALSE, quote = FALSE)

cases <- c("y ~ x + w + (x | g)" = "gaussian", "crossed ~ x + w + (1 | g) + (1 | h)" = "gaussian", "count ~ x + w + (1 | g)" = "poisson",
           "event ~ x + w + (1 | g)" = "binomial", "cbind(hits, misses) ~ x + w + (1 | g)" = "binomial")
strict <- glmerControl("bobyqa", tolPwrss = 1e-12)
answers <- list()
for (text in names(cases)) {
  f <- as.formula(text)
  m <- if (cases[[text]] == "gaussian") lmer(f, d) else do.call(glmer, list(f, quote(d), cases[[text]], control = quote(strict)))
  parts <- as.data.frame(VarCorr(m)); effects <- as.data.frame(ranef(m)); r2 <- r2_nakagawa(m)
  answers[[text]] <- list(
    family = cases[[text]], variance = I(parts$vcov[is.na(parts$var2)]), correlation = I(parts$sdcor[!is.na(parts$var2)]),
    shares = list(icc = icc(m)$ICC_adjusted, marginal_r2 = unname(r2$R2_marginal), conditional_r2 = unname(r2$R2_conditional)),
    estimate = effects$condval, std_error = effects$condsd)
}
versions <- paste(R.version.string, "lme4", packageVersion("lme4"), "performance", packageVersion("performance"))
jsonlite::write_json(list(versions = versions, answers = answers), "groups.json", auto_unbox = TRUE, digits = 6)

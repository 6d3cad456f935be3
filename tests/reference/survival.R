# Simulates survival.csv, and stores R's answers for it in survival.json. Run it from this folder.
library(survival)
set.seed(17)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(rexp(n), 2), g = sample(c("a", "b", "c"), n, TRUE), s = sample(c("u", "v"), n, TRUE))
ends <- 10 * (rexp(n) / exp(0.6 * d$x - 0.3 * (d$s == "u")))^ifelse(d$g == "c", 0.4, 1)
lost <- runif(n, 0, 30)
d$time <- round(pmin(ends, lost), 4)
d$tied <- ceiling(d$time)
d$status <- as.integer(ends <= lost)
d$w <- round(runif(n, 0.5, 1.5), 2)
write.csv(d, "survival.csv", row.names = FALSE, quote = FALSE)

numbers <- function(values) paste0("[", paste(sprintf("%.12g", values), collapse = ", "), "]")
case <- function(formula, weighted) {
  d$own <- if (weighted) d$w else rep(1, n)
  fit <- coxph(as.formula(formula), d, weights = own, model = TRUE)
  test <- cox.zph(fit)$table
  sprintf('{"formula": "%s", "weighted": %s, "chisq": %s, "df": %s}', formula, tolower(weighted), numbers(test[, "chisq"]), numbers(test[, "df"]))
}
cases <- c(
  case("Surv(time, status) ~ x + z + g", FALSE),
  case("Surv(tied, status) ~ x + z + g", FALSE),
  case("Surv(tied, status) ~ x * z + g + strata(s)", FALSE),
  case("Surv(tied, status) ~ x + g + strata(s)", TRUE)
)
pairs <- function(found) numbers(c(found$concordance, sqrt(found$var)))
curve <- survfit(Surv(tied, status) ~ 1, d)
early <- coxph(Surv(pmin(tied, 5), status * (tied <= 5)) ~ x + g, d)
late <- coxph(Surv(tied, status) ~ x + g, d[d$tied > 5, ])
writeLines(c(
  sprintf('{"versions": "R %s, survival %s",', getRversion(), packageVersion("survival")),
  sprintf('"zph": [\n%s\n],', paste(cases, collapse = ",\n")),
  sprintf('"concordance": %s,', pairs(concordance(Surv(tied, status) ~ floor(4 * x), d, reverse = TRUE))),
  sprintf('"concordance_weighted_within": %s,', pairs(concordance(Surv(tied, status) ~ floor(4 * x) + strata(s), d, weights = w, reverse = TRUE))),
  sprintf('"survival_at_8": %s,', with(summary(curve, times = 8), numbers(c(surv, std.err, n.risk)))),
  sprintf('"medians": %s,', numbers(c(median(curve), median(survfit(Surv(tied, 1 - status) ~ 1, d))))),
  sprintf('"c_to_5_and_after": %s}', numbers(exp(c(coef(early)["gc"], coef(late)["gc"]))))
), "survival.json")

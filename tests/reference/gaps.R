# Simulates gaps.csv and writes the answers of R's mice on it to gaps_mice.csv. Run in this folder: Rscript gaps.R
suppressMessages(library(mice))
set.seed(16)
n <- 300
z <- rnorm(n)
x <- 0.5 * z + rnorm(n)
skewed <- exp(0.3 * z + 0.6 * rnorm(n))
g <- c("a", "b", "c")[max.col(cbind(0, 0.5 * z, -0.4 * x - 0.7) - log(rexp(3 * n)))]
eta <- 0.5 * z + 0.6 * x + 0.4 * skewed + 0.7 * (g == "b") - 0.8 * (g == "c")
d <- data.frame(z = round(z, 2), x = round(x, 2), skewed = round(skewed, 2), g,
                y = round(eta + rnorm(n), 2), event = rbinom(n, 1, plogis(eta - 1)))
d$x[runif(n) < plogis(z - 1.3)] <- NA
d$skewed[runif(n) < plogis(0.4 * d$y + d$event - 2.3)] <- NA
d$g[runif(n) < plogis(-z - 1.8)] <- NA
write.csv(d, "gaps.csv", row.names = FALSE, na = "", quote = FALSE)
d <- read.csv("gaps.csv", stringsAsFactors = TRUE, na.strings = "")

pooled <- function(outcome, family) {
  imputed <- mice(d[c("z", "x", "skewed", "g", outcome)], m = 200, printFlag = FALSE, seed = 1)
  fits <- lapply(complete(imputed, "all"), glm, formula = reformulate(c("z", "x", "skewed", "g"), outcome), family = family)
  cbind(outcome, summary(pool(fits))[c("term", "estimate", "std.error", "df")])
}
# Rubin's rules alone, on five made-up estimates.
rules <- function(rows) {
  found <- pool.scalar(c(1.1, 0.7, 1.4, 0.9, 1.3), c(0.20, 0.25, 0.22, 0.18, 0.21), n = rows, k = 1)
  data.frame(outcome = "rules", term = as.character(rows), estimate = found$qbar, std.error = sqrt(found$t), df = found$df)
}
answers <- rbind(pooled("y", gaussian), pooled("event", binomial), rules(20), rules(Inf))
writeLines(c(paste("#", R.version.string, "with mice", packageVersion("mice")),
             capture.output(write.csv(answers, row.names = FALSE, quote = FALSE))), "gaps_mice.csv")

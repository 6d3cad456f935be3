# What an R user can assemble today: criteria, repeated cross-validation, diagnostic plots and a paragraph.
# Needs caret, performance, see, patchwork and report. Usage: Rscript report.R table.csv plots.pdf formula...
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
candidates <- lapply(arguments[-(1:2)], as.formula)
models <- lapply(candidates, function(formula) eval(bquote(lm(.(formula), data = table))))
print(performance::compare_performance(models))
resampling <- caret::trainControl(method = "repeatedcv", number = 10, repeats = 5)
for (formula in candidates) print(caret::train(formula, data = table, method = "lm", trControl = resampling)$results)
chosen <- models[[which.min(sapply(models, BIC))]]
pdf(arguments[2])
print(plot(performance::check_model(chosen)))
invisible(dev.off())
print(report::report(chosen))

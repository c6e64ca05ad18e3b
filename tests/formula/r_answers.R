# Writes r_answers.tsv: R's coefficients on the penguins, and its predictions for two new rows
# beyond the data's range. Run it from this folder with Rscript.
library(splines)
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- read.csv("../../src/betahat/data/examples/penguins.csv", na.strings = "", stringsAsFactors = TRUE)
names(d) <- c("species", "island", "bill.length", "depth", "flipper", "mass", "sex", "year")
d <- na.omit(d)
d$`bill-ratio` <- d$bill.length / d$depth
new <- d[c(1, 200), ]
new$flipper <- c(160, 245)
formulas <- c(
  "mass ~ species/flipper", "mass ~ species/(sex + depth)", "mass ~ (species + sex)/depth",
  "mass ~ species:sex", "mass ~ 0 + species:sex", "mass ~ 0 + flipper + species + sex",
  "mass ~ flipper:species - 1", "mass ~ sex:depth + depth", "mass ~ depth:flipper + depth:sex",
  "mass ~ (species + sex + depth)^2 - species:depth", "mass ~ (sex + depth + flipper)^3",
  "mass ~ species * sex * depth", "mass ~ sex + depth %in% sex", "mass ~ . - island - year",
  "mass ~ -1 + depth + 1", "mass ~ (depth + flipper) * (sex + year)", "mass ~ (depth + sex):(flipper + year)",
  "log1p(mass) ~ sqrt(depth) + exp(-depth/10) + abs(flipper - 200) + log(bill.length, 2)",
  "mass/1000 ~ I(2^-depth) + I(-flipper^2) + I(year%%2) + `bill-ratio`",
  "mass ~ I(flipper > 200) * depth", "mass ~ (flipper >= 200) + I(sex == 'male' & depth < 17)",
  "mass ~ I(island %in% c('Dream', 'Biscoe')) + I(!(species != 'Gentoo'))",
  "mass ~ factor(year) + relevel(species, ref = 'Gentoo')",
  "mass ~ factor(island, levels = c('Dream', 'Torgersen', 'Biscoe'))",
  "mass ~ poly(flipper, 4) * sex", "mass ~ poly(flipper, 1) + poly(depth, degree = 2, raw = TRUE)",
  "mass ~ poly(flipper, 2):poly(depth, 2)", "mass ~ ns(flipper, 4)", "mass ~ ns(flipper, df = 1)",
  "mass ~ ns(flipper, knots = c(190, 210), Boundary.knots = c(180, 220))",
  "mass ~ 0 + ns(log(flipper), 3, intercept = TRUE)", "mass ~ bs(flipper, 6)", "mass ~ bs(flipper)",
  "mass ~ bs(flipper, knots = 200, degree = 1) * sex", "mass ~ scale(flipper) * scale(depth, scale = FALSE)",
  "mass ~ scale(flipper, center = FALSE)", "mass ~ depth + offset(20 * flipper)",
  "mass ~ ifelse(flipper > 200, depth, 0) + pmin(flipper, 210)",
  "mass ~ cut(flipper, c(0, 190, 205, Inf)) + ifelse(depth > 17, 'deep', 'shallow') + I(year %in% 2008:2009)",
  "mass ~ round(depth) + as.integer(bill.length)"
)
listed <- function(values) paste(sprintf("%.15g", values), collapse = " ")
writeLines(sapply(formulas, function(formula) {
  model <- lm(as.formula(formula), d)
  paste(formula, paste(names(coef(model)), collapse = ";"), listed(coef(model)),
        listed(suppressWarnings(predict(model, new))), sep = "\t")
}), "r_answers.tsv")

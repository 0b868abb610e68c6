# Point estimates for the theophylline model, with the ODE solved in closed form.
# Usage: Rscript run_mixed.R DATA {nlme,nlmixr2}. The first fit, which compiles, is not timed.
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
package <- arguments[2]
suppressMessages(library(package, character.only = TRUE))

if (package == "nlme") {
  data$id <- factor(data$id)
  oral <- deriv(
    ~ dose * exp(lka - lV) / (exp(lka) - exp(lCL - lV)) *
      (exp(-exp(lCL - lV) * time) - exp(-exp(lka) * time)),
    c("lka", "lCL", "lV"), function(dose, time, lka, lCL, lV) NULL
  )
  fit <- function() {
    nlme(conc ~ oral(dose, time, lka, lCL, lV), data, fixed = lka + lCL + lV ~ 1,
         random = pdDiag(lka + lCL + lV ~ 1), groups = ~id, start = log(c(1.5, 0.04, 0.5)))
  }
  estimates <- function(f) c(exp(fixef(f)), as.numeric(VarCorr(f)[, "StdDev"]))
  method <- ""
} else {
  rxode2::setRxThreads(1)
  data.table::setDTthreads(1)
  first <- data[!duplicated(data$id), ]
  events <- rbind(
    data.frame(ID = first$id, TIME = 0, DV = NA, AMT = first$dose, EVID = 1, CMT = 1),
    data.frame(ID = data$id, TIME = data$time, DV = data$conc, AMT = 0, EVID = 0, CMT = 2)
  )
  events <- events[order(events$ID, events$TIME, -events$EVID), ]
  model <- function() {
    ini({
      lka <- log(1.5); lcl <- log(0.04); lv <- log(0.5)
      eta.ka ~ 0.25; eta.cl ~ 0.25; eta.v ~ 0.25
      add.sd <- 1
    })
    model({
      ka <- exp(lka + eta.ka); cl <- exp(lcl + eta.cl); v <- exp(lv + eta.v)
      linCmt() ~ add(add.sd)
    })
  }
  control <- foceiControl(print = 0, calcTables = FALSE)
  fit <- function() suppressMessages(nlmixr2(model, events, est = "focei", control = control))
  estimates <- function(f) c(exp(f$theta[1:3]), sqrt(diag(f$omega)), f$theta[[4]])
  method <- " FOCEi"
}

invisible(capture.output(result <- fit()))
seconds <- replicate(3, sum(system.time(capture.output(fit()))[c(1, 2, 4, 5)]))
names <- c("ka", "CL", "V", "sd(ka)", "sd(CL)", "sd(V)", "sigma")
pairs <- paste(sprintf('"%s": %.8g', names, estimates(result)), collapse = ", ")
cat(sprintf('\n{"tool": "%s %s%s", "cpu": %g, "estimate": {%s}}\n',
            package, packageVersion(package), method, median(seconds), pairs))

# nlmixr2 on a trial's records, from good initial values, on one thread.
# Usage: Rscript run_trials.R TRIAL data.csv {focei,saem}
# `cpu_s` includes compiling the model; `fit_s` is nlmixr2's own count of its stages.
args <- commandArgs(TRUE)
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
data.table::setDTthreads(1)

quinidine <- function() {
  ini({
    lcl <- log(20); lv <- log(200); lka <- log(0.5); g <- -0.3
    e1 ~ 0.1; e2 ~ 0.1
    s <- 0.7
  })
  model({
    cl <- exp(lcl + e1) * exp(g * glyco); v <- exp(lv + e2); ka <- exp(lka)
    linCmt() ~ add(s)
  })
}
mavoglurant <- function() {
  ini({
    lcl <- log(30); lv <- log(60); lq <- log(35); lv2 <- log(110)
    e1 ~ 0.1; e2 ~ 0.1; e3 ~ 0.1; e4 ~ 0.1
    s <- 0.3
  })
  model({
    cl <- exp(lcl + e1); v <- exp(lv + e2); q <- exp(lq + e3); v2 <- exp(lv2 + e4)
    conc <- 1000 * linCmt()
    conc ~ lnorm(s)
  })
}
infusion <- function() {
  ini({
    lcl <- log(4); lv <- log(70); lq <- log(4); lv2 <- log(50)
    e1 ~ 0.1; e2 ~ 0.1; e3 ~ 0.1; e4 ~ 0.1
    b <- 0.2
  })
  model({
    cl <- exp(lcl + e1); v <- exp(lv + e2); q <- exp(lq + e3); v2 <- exp(lv2 + e4)
    linCmt() ~ prop(b)
  })
}
neutrophils <- function() {
  ini({
    lcirc0 <- log(7.2); lmtt <- log(124); lslope <- log(29); lgamma0 <- log(0.24)
    e1 ~ 0.1; e2 ~ 0.03; e3 ~ 0.2
    b <- 0.3
  })
  model({
    circ0 <- exp(lcirc0 + e1); mtt <- exp(lmtt + e2); slope <- exp(lslope + e3)
    power <- exp(lgamma0); ktr <- 4 / mtt
    prol(0) <- circ0; tr1(0) <- circ0; tr2(0) <- circ0; tr3(0) <- circ0; circ(0) <- circ0
    d/dt(centr) <- periph * 204 / V2I - centr * (CLI + 204) / V1I
    d/dt(periph) <- centr * 204 / V1I - periph * 204 / V2I
    d/dt(prol) <- ktr * prol * ((1 - slope * centr / V1I) * (circ0 / circ)^power - 1)
    d/dt(tr1) <- ktr * (prol - tr1)
    d/dt(tr2) <- ktr * (tr1 - tr2)
    d/dt(tr3) <- ktr * (tr2 - tr3)
    d/dt(circ) <- ktr * (tr3 - circ)
    circ ~ prop(b)
  })
}
nimotuzumab <- function() {
  ini({
    lcl <- log(0.003); lv1 <- log(1.5); lq <- log(0.004); lv2 <- log(44); lkss <- log(12)
    lkint <- log(0.3); lksyn <- log(1); lkdeg <- log(7)
    e1 ~ 0.3; e2 ~ 0.3; e3 ~ 0.3
    s <- 0.7
  })
  model({
    cl <- exp(lcl + e1); v1 <- exp(lv1 + e2); kss <- exp(lkss + e3); q <- exp(lq); v2 <- exp(lv2)
    kint <- exp(lkint); ksyn <- exp(lksyn); kdeg <- exp(lkdeg)
    eff(0) <- ksyn / kdeg
    excess <- central / v1 - eff - kss
    conc <- 0.5 * excess + 0.5 * sqrt(excess^2 + 4 * kss * central / v1)
    d/dt(central) <- -(cl + q) * conc + q / v2 * peripheral - kint * eff * conc * v1 / (kss + conc)
    d/dt(peripheral) <- q * conc - q / v2 * peripheral
    d/dt(eff) <- ksyn - kdeg * eff - (kint - kdeg) * conc * eff / (kss + conc)
    logged <- log(conc)
    logged ~ add(s)
  })
}

d <- read.csv(args[2])
records <- switch(args[1],
  quinidine = with(d, data.frame(
    ID, TIME = time, DV = conc, AMT = ifelse(is.na(AMT), 0, AMT),
    EVID = ifelse(!is.na(AMT), 1, ifelse(is.na(conc), 2, 0)), II = ifelse(is.na(II), 0, II), SS, glyco
  )),
  neutrophils = transform(d, CMT = ifelse(EVID == 1, "centr", "circ")),
  d[c("ID", "TIME", "DV", "AMT", "RATE", "EVID", "MDV")]
)

control <- switch(args[3], focei = foceiControl(print = 0, calcTables = FALSE),
                  saem = saemControl(print = 0, calcTables = FALSE))
spent <- system.time(capture.output(
  fit <- suppressMessages(nlmixr2(get(args[1]), records, est = args[3], control = control))))

# SAEM runs a fixed number of iterations and has no test of its own. It is taken to have converged
# if no estimate on the log scale moves by 0.1 over the last 100 of them.
settled <- function() {
  last <- tail(fit$parHist, 100)
  logs <- last[grep("^l", names(last))]
  all(sapply(logs, function(x) diff(range(x))) < 0.1)
}
# The optimisers report trouble in words: "false convergence", "limit reached", "failed".
verdict <- paste(fit$message, collapse = " ")
finished <- if (args[3] == "saem") settled() else !grepl("false|singular|limit|fail|exceed", verdict)
objective <- tryCatch({ capture.output(x <- suppressMessages(fit$objf)); x }, error = function(e) NA)
cat(jsonlite::toJSON(list(
  tool = paste("nlmixr2", packageVersion("nlmixr2")),
  trial = args[1], method = args[3], cpu_s = sum(spent[c(1, 2, 4, 5)]), fit_s = as.list(fit$time),
  converged = isTRUE(finished) && all(is.finite(fit$theta)), message = verdict, objective = objective,
  theta = as.list(fit$theta), sd = sqrt(diag(fit$omega))
), auto_unbox = TRUE, digits = 5), "\n", sep = "")

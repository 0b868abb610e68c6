functions {
  vector rates(real t, vector x, real ka, real ke, real V) {
    vector[2] dx;
    dx[1] = -ka * x[1];
    dx[2] = ka / V * x[1] - ke * x[2];
    return dx;
  }
}
data {
  int<lower=2> N;
  array[N] real t;  // t[1] = 0
  matrix[N, 1] y;
}
transformed data {
  vector[2] start = [20, 0]';
}
parameters {
  real<lower=0> ke;
  real<lower=ke> ka;
  real<lower=0> V;
  real<lower=0> sigma;
}
model {
  array[N - 1] vector[2] x = ode_rk45_tol(rates, start, 0, t[2:N], 1e-6, 1e-6, 1000, ka, ke, V);
  ka ~ lognormal(log(8), 1);
  ke ~ lognormal(log(2), 1);
  V ~ lognormal(0, 1);
  sigma ~ normal(0, 2);
  y[:, 1] ~ normal(append_row(0, to_vector(x[:, 2])), sigma);
}

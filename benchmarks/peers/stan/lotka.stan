functions {
  vector rates(real t, vector x, real alpha, real beta, real gamma, real delta) {
    vector[2] dx;
    dx[1] = (alpha - beta * x[2]) * x[1];
    dx[2] = (delta * x[1] - gamma) * x[2];
    return dx;
  }
}
data {
  int<lower=2> N;
  array[N] real t;  // t[1] = 0
  matrix[N, 2] y;
}
parameters {
  real<lower=0> alpha, beta, gamma, delta, u0, v0, sigma_u, sigma_v;
}
model {
  array[N - 1] vector[2] x
    = ode_rk45_tol(rates, [u0, v0]', 0, t[2:N], 1e-6, 1e-6, 1000, alpha, beta, gamma, delta);
  [alpha, gamma] ~ normal(1, 0.5);
  [beta, delta] ~ normal(0.05, 0.05);
  [u0, v0] ~ lognormal(log(10), 1);
  [sigma_u, sigma_v] ~ lognormal(-1, 1);
  y[:, 1] ~ lognormal(log(append_row(u0, to_vector(x[:, 1]))), sigma_u);
  y[:, 2] ~ lognormal(log(append_row(v0, to_vector(x[:, 2]))), sigma_v);
}

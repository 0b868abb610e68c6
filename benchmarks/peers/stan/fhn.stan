functions {
  vector rates(real t, vector x, real a, real b, real c) {
    vector[2] dx;
    dx[1] = c * (x[1] - x[1] * square(x[1]) / 3 + x[2]);
    dx[2] = -(x[1] - a + b * x[2]) / c;
    return dx;
  }
}
data {
  int<lower=2> N;
  array[N] real t;  // t[1] = 0
  matrix[N, 2] y;
}
parameters {
  real a, b, V0, R0;
  real<lower=0> c, sigma;
}
model {
  array[N - 1] vector[2] x = ode_rk45_tol(rates, [V0, R0]', 0, t[2:N], 1e-6, 1e-6, 1000, a, b, c);
  [a, b] ~ std_normal();
  c ~ lognormal(1, 0.5);
  [V0, R0] ~ normal(0, 2);
  sigma ~ std_normal();
  y[:, 1] ~ normal(append_row(V0, to_vector(x[:, 1])), sigma);
  y[:, 2] ~ normal(append_row(R0, to_vector(x[:, 2])), sigma);
}

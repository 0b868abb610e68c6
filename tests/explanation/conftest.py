from pathlib import Path

import pytest

import odecomp as oc


def chain(count):
    rest = (f"dx{i} = k{i - 1}*x{i - 1} - (k{i} + kb)*x{i}" for i in range(2, count + 1))
    return "\n".join(["dx1 = inflow - k1*x1", *rest])


MODELS = {
    "oral": "dQa = -ka*Qa; dCe = ka/V*Qa - ke*Ce; Qa(0) = 20; Ce(0) = 0; Ce ~ normal(Ce, sigma)",
    "varying": "input CD4; dX = a1(t) + a2(t)*CD4 - c*X; X(0) ~ normal(4, 0.5)",
    "epidemic": "N = S + I + R; beta = exp(b(t)); dS = -beta*S*I/N; dI = beta*S*I/N - gamma*I\n"
    "dR = gamma*I; cases ~ negbinomial(rho*I, 5)",
    "functions": "input wt; dC = -Vmax*(wt/70)^0.75*C^n/(Km^n + C^n) + 1.5e-7*(1 < t <= 2)\n"
    "dE = sqrt(abs(C - 1))/(2*pi) - max(0, E - 2/3)*exp(-0.3*(t - 2020.5)) + C^(2/3) + 2^(-k*t)\n"
    "y ~ lognormal(log(C), sqrt(a^2 + (b*E)^2)); E(1900) ~ flat",
    "twenty": chain(20),
    "hub": chain(12) + "\ndW = u(t) + " + " + ".join(f"w{i}*x{i}" for i in range(1, 13)),
    "odd names": """# \\input{x} $ % & </script>
        dα = -k.12*α + k_12*débit + _*x_*a_b_c + 速度*µ - lambda*def*(s == "\\end{align*}$<b>%&{}")
        dA = ka*α - k_a*A + beta*β*T*L*l*P*c*R*gamma*omega; ddébit/dt = -Ω_in*A""",
    "long": f"dx = -{'W' * 150}*x - k_{'m' * 120}*x/({'+'.join(f'M{i}' for i in range(60))})\n"
    f"d{'Long' * 30} = x*{'*'.join(f'MW{i}' for i in range(50))} + "
    f"2^({'+'.join(f'q{i}' for i in range(40))}) + sqrt({'+'.join(f'q{i}^2' for i in range(40))})",
    **{path.stem: path for path in sorted(Path(oc.__file__).parent.rglob("*.ode"))},
}


@pytest.fixture(params=MODELS)
def model(request):
    """Models that strain the layout, and every bundled example."""
    return oc.compile(MODELS[request.param])

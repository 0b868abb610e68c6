"""Default settings and no starting values, against published estimates and posteriors."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import assert_posterior, assert_summary, codes, public
from scipy import special, stats

import odecomp as oc

NIST = {
    "Misra1a": "dy = b2*(b1 - y); y(0) = 0",
    "BoxBOD": "dy = b2*(b1 - y); y(0) = 0",
    "MGH17": """
        du = -b4*u; dv = -b5*v; u(0) = b2; v(0) = b3; b5 > b4
        y ~ normal(b1 + u + v, sigma_y)
    """,
    "Rat42": "dy = b3*y*(1 - y/b1); y(0) = b1/(1 + exp(b2))",
}
DFOP = """
    du = -k1*u; dv = -k2*v; u(0) = g*parent_0; v(0) = (1 - g)*parent_0
    parent ~ normal(u + v, s); 0 < g < 1; k1 > k2 > 0
"""
INDOMETH = """
    du = -exp(lrc1)*u; dv = -exp(lrc2)*v; u(0) = A1; v(0) = A2
    conc ~ normal(u + v, s); lrc1 > lrc2
"""
PHENOBARB = {"id": "Subject", "amt": "dose"}


def pairs(parameters, keys=("estimate", "se")):
    return {name: tuple(entry[key] for key in keys) for name, entry in parameters.items()}


def estimates(result, names):
    return result.summary().estimate[list(names)].to_dict()


def assert_close(result, expected, **tolerance):
    assert estimates(result, expected) == pytest.approx(expected, **tolerance)


@pytest.mark.parametrize("name", NIST)
def test_nist(shared, name):
    table, (certified,) = public(shared, f"nist_{name}")
    result = oc.fit(NIST[name], table, columns={"time": "x"})
    assert_summary(result, pairs(certified["parameters"]), 0.01, 0.02)
    assert_close(result, {"sigma_y": certified["residual_sd"]}, rel=1e-3)
    # Misra1a's residuals form one smooth arc. NIST's Misra1c leaves a third of their squares.
    # MGH17's first row lies seven standard errors from the curve through its others.
    expected = {"Misra1a": ["ode-misfit"], "MGH17": ["noise-misfit"]}
    assert codes(result) == expected.get(name, [])


def test_focus_a_has_one_phase_only(shared):
    table, _ = public(shared, "FOCUS_2006_A")
    single = oc.fit("dparent = -k*parent; DT50 = log(2)/k", table)
    assert_close(single, {"parent(0)": 109.15, "k": 0.0372, "DT50": 18.62}, rel=1e-3)
    double = oc.fit(DFOP, table)
    assert "not-identified" in codes(double)
    assert_close(double, {"parent_0": 109.15}, rel=1e-3)


def test_focus_c(shared):
    table, (_, mkin) = public(shared, "FOCUS_2006_C")
    result = oc.fit(DFOP, table)
    assert_close(
        result, {"parent_0": 85.003, "k1": 0.45956, "k2": 0.017849, "g": 0.85395}, rel=1e-3
    )
    assert result.statistics["log_likelihood"] == pytest.approx(mkin["logLik"], abs=0.01)
    assert codes(result) == []
    assert_close(
        oc.fit("dparent = -k*parent", table), {"parent(0)": 82.492, "k": 0.30606}, rel=1e-3
    )


def test_focus_d(shared):
    table, (mkin, _) = public(shared, "FOCUS_2006_D")
    model = """
        dparent = -kp*parent; dm1 = f*kp*parent - km*m1; m1(0) = 0
        parent ~ normal(parent, s); m1 ~ normal(m1, s)
    """
    result = oc.fit(model, table.query("value > 0"))
    expected = {"parent(0)": 99.598, "kp": 0.098698, "km": 0.0052607, "f": 0.51448}
    assert_close(result, expected, rel=1e-3)
    assert result.statistics["log_likelihood"] == pytest.approx(mkin["logLik"], abs=0.01)
    assert codes(result) == ["noise-misfit"]  # the parent's scatter falls from about 5 to under 1


@pytest.mark.parametrize("bounds", ["", "fA1 > 0; fB1 > 0; fA1 + fB1 < 1; 0 < fA2 < 1; kA2 > 0"])
def test_schaefers_pathway_passes_its_local_minimum(shared, bounds):
    table, (_, mkin) = public(shared, "schaefer07_complex_case")
    model = """
        dparent = -kp*parent; dA1 = fA1*kp*parent - kA1*A1; dB1 = fB1*kp*parent - kB1*B1
        dC1 = (1 - fA1 - fB1)*kp*parent - kC1*C1; dA2 = fA2*kA1*A1 - kA2*A2
        A1(0) = 0; B1(0) = 0; C1(0) = 0; A2(0) = 0
    """ + "".join(f"{x} ~ normal({x}, s);" for x in table.columns[1:])
    result, rows = oc.fit(model + bounds, table), table.iloc[:, 1:].count().sum()
    assert estimates(result, "s")["s"] ** 2 * (rows - 9) == pytest.approx(mkin["rss"], rel=1e-4)
    assert result.converged


@pytest.mark.parametrize(
    ("hold", "beta", "alpha"), [("next", 0.02251, 0.2034), ("hold", 0.02370, 0.2117)]
)
def test_refinery(shared, hold, beta, alpha):
    model = f"input {hold}(Reflux); dTray47 = -beta*Tray47 - alpha*Reflux; Tray47(0) = 0"
    result = oc.fit(model, public(shared, "refinery")[0])
    assert_close(result, {"beta": beta, "alpha": alpha}, rel=0.02)


def test_indometh_pooled_and_separately(shared):
    table, (pooled, each, _) = public(shared, "Indometh")
    result = oc.fit(INDOMETH, table.drop(columns="Subject"))
    assert_summary(result, pairs(pooled["parameters"]), 0.01, 0.02)
    results = oc.fit(INDOMETH, table, columns={"id": "Subject"}, separately=True)
    assert len(results) == 6
    for subject, result in results.items():
        expected = dict(zip(each["order"], each["by_subject"][str(subject)], strict=True))
        assert_close(result, expected, abs=0.006)


def test_indometh_as_a_population(shared):
    table, (*_, nlme) = public(shared, "Indometh")
    result = oc.fit(f"{INDOMETH}; vary A1, lrc1; vary A2", table, columns={"id": "Subject"})
    assert_summary(result, pairs(nlme["parameters"]), 1, 0.5)
    assert_close(result, {"s": nlme["residual_sd"], "sd(A1)": nlme["random_sd"]["A1"]}, rel=0.15)
    assert result.converged


def test_phenobarb_matches_nlme(shared):
    table, (nlme, _) = public(shared, "Phenobarb")
    model = "dA = -exp(lCl - lV)*A; conc ~ normal(A/exp(lV), s); vary lCl; vary lV"
    foce = oc.fit(model, table, columns=PHENOBARB, estimator="foce")  # as nlme linearises too
    assert_close(foce, nlme["parameters"], abs=0.05)
    assert_close(foce, {"sd(lCl)": 0.44, "sd(lV)": 0.45, "s": 2.79}, rel=0.1)
    result, f = (method(model, table, columns=PHENOBARB) for method in (oc.fit, oc.log_likelihood))
    assert f(dict(result.summary().estimate)) > f(dict(foce.summary().estimate))
    assert codes(result) == codes(foce) == []


@pytest.mark.parametrize("method", [oc.fit, oc.sample])
def test_phenobarb_with_covariates_matches_nonmem(shared, method):
    table, (_, nonmem) = public(shared, "Phenobarb")
    model = """
        input Wt, Apgar; CL = THETA1*Wt; V = THETA2*Wt*(1 + THETA3*(Apgar < 5))
        dA = -CL/V*A; conc ~ normal(A/V, s*A/V); vary log(THETA1); vary log(THETA2)
    """
    result = method(model, table, columns=PHENOBARB, **{"seed": 1} if method is oc.sample else {})
    found = result.summary().estimate
    found["sigma2_prop"], found["omega2_CL"], found["omega2_V"] = (
        found[["s", "sd(THETA1)", "sd(THETA2)"]] ** 2
    )
    for name, (value, error) in pairs(nonmem["parameters"]).items():
        assert found[name] == pytest.approx(value, abs=error), name
    assert codes(result) == []


def test_theophylline_records_match_nlmixr2(shared):
    table, (saem, _) = public(shared, "theo_sd")
    model = """
        ddepot = -ka*depot; dcenter = ka*depot - CL/V*center; DV ~ normal(center/V, s)
        vary log(ka); vary log(CL); vary log(V)
    """
    expected = {name: entry["estimate"] for name, entry in saem["parameters"].items()}
    assert_close(oc.fit(model, table), expected | {"s": saem["add_sd"]}, rel=0.03)


def peer(shared, name):
    return shared / "peers/models" / f"{name}.ode", shared / "peers/data" / f"{name}.csv"


@pytest.mark.parametrize("name", ["oral", "chain", "theoph"])
def test_stans_posteriors(shared, name):
    stan = json.loads((shared / "peers/reference" / f"{name}.json").read_text())["parameters"]
    result = oc.sample(*peer(shared, name), seed=1, draws=1500)
    expected = {
        f"sd({n[6:]})" if n.startswith("omega_") else n.removeprefix("pop_"): entry
        for n, entry in pairs(stan, ("mean", "sd")).items()
    }
    assert_posterior(result, expected)
    assert codes(result) == []


def test_theophylline_matches_focei(shared):
    result = oc.fit(*peer(shared, "theoph"))
    assert_close(result, {"ka": 1.595, "CL": 0.04, "V": 0.461, "sigma": 0.691}, rel=0.03)
    assert_close(result, {"sd(ka)": 0.655, "sd(CL)": 0.263, "sd(V)": 0.137}, rel=0.1)


@pytest.mark.parametrize("row", [None, *range(20)])
def test_fitzhugh_nagumo_from_any_start(shared, row):
    starts = pd.read_csv(shared / "peers/data/fhn_starts.csv")[["a", "b", "c"]]
    result = oc.fit(*peer(shared, "fhn"), start=None if row is None else starts.loc[row].to_dict())
    expected = {"a": 0.20085, "b": 0.19945, "c": 3.00771, "V(0)": -0.98298, "R(0)": 0.96921}
    assert_close(result, expected, abs=1e-3)
    assert codes(result) == []


def test_lynx_and_hare_match_posteriordb(shared):
    table, (stan,) = public(shared, "hudson_lynx_hare")
    model = """
        du = (alpha - beta*v)*u; dv = (delta*u - gamma)*v
        hare ~ lognormal(log(u), sigma_u); lynx ~ lognormal(log(v), sigma_v)
        alpha ~ normal(1, 0.5); gamma ~ normal(1, 0.5); alpha > 0; gamma > 0
        beta ~ normal(0.05, 0.05); delta ~ normal(0.05, 0.05); beta > 0; delta > 0
        sigma_u ~ lognormal(-1, 1); sigma_v ~ lognormal(-1, 1)
        u(0) ~ lognormal(log(10), 1); v(0) ~ lognormal(log(10), 1)
    """
    columns = {"time": "ts", "hare": "y[1]", "lynx": "y[2]"}
    result = oc.sample(model, table, columns=columns, adhesion="exact", seed=1, draws=1000)
    expected = pairs(stan["parameters"], ("mean", "sd"))
    assert_posterior(result, {name.replace("0", "(0)"): x for name, x in expected.items()})
    assert codes(result) == []


def test_saturating_elimination_matches_posteriordb(shared):
    table, (stan,) = public(shared, "one_comp_mm_elim_abs")
    model = """
        dC = exp(-k_a*t)*30*k_a/2 - V_m/2*C/(K_m + C); C(0) = 0
        C_hat ~ lognormal(log(C), sigma)
    """ + "".join(f"{name} ~ student_t(1, 0, 1); {name} > 0;" for name in stan["parameters"])
    result = oc.sample(
        model, table, columns={"time": "times"}, adhesion="exact", seed=1, draws=4000
    )
    expected = pairs(stan["parameters"], ("mean", "sd"))
    assert_posterior(result, {name: expected[name] for name in ("k_a", "sigma")})
    for name in ("K_m", "V_m"):  # their tails are too heavy for moments
        draws, quantiles = result.draws["posterior"][name].values, stan["parameters"][name]
        shares = [(draws < quantiles[q]).mean() for q in ("q2.5", "q50", "q97.5")]
        assert (np.abs(np.subtract(shares, [0.025, 0.5, 0.975])) < [0.012, 0.04, 0.012]).all()
    assert result.converged


ACTG = {"id": "Patid", "time": "Day", "V": "log10.RNA."}


def test_the_hiv_model_runs_on_each_patient_with_enough_visits(shared):
    table = public(shared, "actg315")[0].groupby("Patid").filter(lambda rows: len(rows) >= 7)
    model = "input CD4; dV = a1(t) + a2(t)*CD4 - 0.3*V"
    results = oc.fit(model, table, columns=ACTG, separately=True)
    assert len(results) == table.Patid.nunique()
    assert [patient for patient, result in results.items() if not result.converged] == []
    sure = []
    for patient, rows in table.groupby("Patid"):
        result = next(r for label, r in results.items() if str(label) == str(patient))
        bands = result.predict(rows.Day.to_numpy()).set_index("name")
        assert np.isfinite(bands[["estimate", "lower", "upper"]].to_numpy()).all(), patient
        assert np.abs(bands.estimate["V"].to_numpy() - rows["log10.RNA."]).max() < 1.5, patient
        sure.append((bands.lower["a2"] * bands.upper["a2"] > 0).mean())
    assert np.mean(sure) < 0.3  # so few visits seldom tell even the sign of CD4's effect


@pytest.mark.parametrize("method", [oc.fit, oc.sample])
def test_viral_decay_with_censored_rows(shared, method):
    table = public(shared, "actg315")[0].query("Day <= 91").drop(columns="CD4")
    load = table["log10.RNA."]
    table = table.assign(**{"log10.RNA.": load.astype(str).where(load >= 2, "<2")})
    model = """
        du = -delta*u; dv = -gamma*v; u(0) = A; v(0) = B; V ~ normal(log10(u + v), s)
        vary log(A); vary log(B); vary log(delta); vary gamma; delta > gamma
    """
    result = method(model, table, columns=ACTG, **{"seed": 1} if method is oc.sample else {})
    # The medians of fits to single patients, within the spread of those fits.
    assert_close(result, {"delta": 0.482}, abs=0.185)
    assert_close(result, {"gamma": 0.0391}, abs=0.0227)
    assert result.converged


def test_warfarins_joint_model_matches_saem_at_its_emax(shared):
    """Left free, emax goes to 1, where the likelihood is higher than at either reference."""
    table, (saem, _) = public(shared, "warfarin")
    expected = saem["parameters"]
    odds = expected.pop("emax_odds")["estimate"]
    model = f"""
        ddepot = -ktr*depot; dgut = ktr*depot - ka*gut; dcenter = ka*gut - cl/v*center
        conc = center/v; emax = {odds / (1 + odds)}
        deffect = e0*kout*(1 - emax*conc/(ec50 + conc)) - kout*effect; effect(0) = e0
        cp ~ normal(conc, sqrt(add^2 + (prop*conc)^2)); pca ~ normal(effect, s)
    """
    found = oc.fit(model + "; ".join(f"vary log({name})" for name in expected), table).summary()
    for name, entry in expected.items():
        assert entry["ci95"][0] < found.estimate[name] < entry["ci95"][1], name
    # NONMEM's fit of this model, in nonmem2rx's article on rounding errors. The next test has why
    # nlmixr's 0.239 is no optimum.
    assert found.estimate["add"] == pytest.approx(0.512, abs=0.04)


def test_warfarins_additive_error_is_far_likelier_than_nlmixrs(shared):
    table, (saem, _) = public(shared, "warfarin")
    table, names = table[table.dvid == "cp"].drop(columns="dvid"), ["ktr", "ka", "cl", "v"]
    model = """
        ddepot = -ktr*depot; dgut = ktr*depot - ka*gut; dcenter = ka*gut - cl/v*center
        conc = center/v; dv ~ normal(conc, sqrt(add^2 + (prop*conc)^2))
        vary log(ktr); vary log(ka); vary log(cl); vary log(v)
    """
    normal = special.ndtri(stats.qmc.Sobol(4, seed=0).random(2**16)).T

    def integral(at):
        """Over the population's own draws, with an error of about 0.3."""
        ktr, ka, cl, v = (
            at[n] * np.exp(at[f"sd({n})"] * z) for n, z in zip(names, normal, strict=True)
        )
        turns, total = [(ktr, ka, cl / v), (ka, cl / v, ktr), (cl / v, ktr, ka)], 0.0
        for _, own in table.groupby("id"):
            t, y = own[own.evid == 0][["time", "dv"]].to_numpy().T[..., None]
            conc = sum(np.exp(-a * t) / ((b - a) * (c - a)) for a, b, c in turns)
            conc *= own.amt.sum() * ktr * ka / v
            variance = at["add"] ** 2 + (at["prop"] * conc) ** 2
            logs = -((y - conc) ** 2 / variance + np.log(2 * np.pi * variance)).sum(axis=0) / 2
            total += special.logsumexp(logs, b=1 / len(logs))
        return total

    heights = []
    for fixed in {}, {"add": saem["pk_add_err"]}:
        result = oc.fit(model + "".join(f"{n} = {x}" for n, x in fixed.items()), table)
        heights.append(integral(result.summary().estimate.to_dict() | fixed))
        assert result.statistics["log_likelihood"] == pytest.approx(heights[-1], abs=0.6)
    assert heights[0] > heights[1] + 12

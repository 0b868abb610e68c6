import re
from html import escape

import numpy as np
import pytest

import odecomp as oc
from odecomp.results.misfit import misfit_of
from odecomp.results.plots import KINDS, suitable
from odecomp.results.residuals import replicates, residuals, time_bins


def test_the_curve_and_the_data_are_drawn(series, decay):
    (axes,) = series.plot().axes
    data, curve = axes.lines
    np.testing.assert_allclose(data.get_xydata(), decay)
    expected = series.predict(curve.get_xdata()).query("name == 'y'").estimate
    np.testing.assert_allclose(curve.get_ydata(), expected, rtol=5e-3)
    assert series.plot()._repr_png_().startswith(b"\x89PNG")


def test_subjects_are_paged_on_log_axes(population):
    first, second = population.plot(), population.plot(page=2)
    assert (len(first.axes), len(second.axes)) == (12, 2)
    assert second.axes[1].get_title() == "subject $13^^$<b>: conc"
    assert second.axes[1].get_yscale() == "log"
    titles = [axes.get_title() for axes in population.plot(subject="new").axes]
    assert titles == ["conc (C)", "A", "amount"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "trace"}, "one of"),
        ({"kind": "traces"}, "needs the draws"),
        ({"kind": "subjects"}, "needs several subjects"),
        ({"kind": "vpc", "subject": 1}, "takes a subject"),
        ({"page": 2}, "from 1 to 1"),
    ],
)
def test_bad_requests(varying, options, message):
    with pytest.raises(oc.ModelError, match=message):
        varying.plot(**options)


def test_residuals_are_standardised(decay):
    estimate = oc.fit("dx = -k*x; x(0) = x0; y ~ lognormal(log(x), s)", decay.assign(y=decay.y + 1))
    k, x0, s = estimate.summary().estimate
    fitted, found = residuals(estimate.outcome, estimate.outcome.dataset)
    np.testing.assert_allclose(fitted, x0 * np.exp(-k * decay.time), rtol=1e-6)
    np.testing.assert_allclose(found, np.log((decay.y + 1) / fitted) / s, atol=1e-5)


def test_replicates_cover_the_data(population):
    dataset = population.outcome.dataset
    low, high = np.quantile(replicates(population.outcome, dataset, 400), [0.05, 0.95], axis=1)
    assert 0.8 < np.mean((low < dataset.observed.value) & (dataset.observed.value < high)) < 0.99


def test_bins_keep_visits_whole():
    visit = np.arange(11).repeat(12)
    time = visit**2 + np.random.default_rng(0).uniform(0, 0.1, len(visit))
    assert (time_bins(time, 12) == visit).all()


def test_the_ode_residual_finds_a_missing_inflow(pulsed, series):
    estimate = oc.fit("dx = -0.4*x; x(0) = 10; y ~ normal(x, s)", pulsed)
    misfit = misfit_of(estimate.outcome, ["x"])
    during, apart = abs(misfit.time - 5) < 0.6, abs(misfit.time - 5) > 2
    assert misfit.residual[0, during].mean() == pytest.approx(2, abs=0.6)
    assert (misfit.residual[0, during] > 2.5 * misfit.chance[0, during]).all()
    assert abs(misfit.residual[0, apart]).mean() < 0.3
    sound = misfit_of(series.outcome, ["x"])
    assert (abs(sound.residual) < 2.5 * sound.chance).mean() > 0.9
    assert sound.gain[0] < 2 < misfit.gain[0]


def test_the_report_holds_every_plot_and_needs_nothing_else(result, tmp_path):
    result.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    titles = re.findall(r'<img alt="(.*?)" src="data:image/png;base64,iVBOR', page)
    assert titles == [KINDS[kind].title for kind in suitable(result.outcome)]
    assert "<math" in page
    assert escape(result.model.text) in page
    assert len(re.findall(r"\b(?:src|href)=", page)) == len(titles)
    assert "<b>" not in page


def test_text_stays_text_in_a_notebook(decay):
    data = decay.assign(id="<script>alert(1)</script>")
    html = oc.fit("dx = -k*x; y ~ normal(x, s)", data)._repr_html_()
    assert "<script>" not in html
    assert "subject &lt;script&gt;" in html

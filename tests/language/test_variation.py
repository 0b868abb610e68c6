import pytest

import odecomp as oc

BASE = "dx = -k*x/V; y ~ normal(x, s)\n"


def test_a_number_fixes_the_median_only_of_what_varies():
    model = oc.compile(BASE + "half = 2; k = 1/half; V = 20; vary log(k); sd(k) = 0.6/half")
    assert model.fixed == {"k": 0.5, "sd(k)": 0.3}
    assert (model.parameters, list(model.definitions)) == (("k", "s"), ["half", "V"])


def test_a_constraint_is_about_the_fixed_median():
    (margin,) = oc.compile(BASE + "k = 2; vary log(k); V > k").constraints
    assert float(margin.subs("V", 5)) == 3


def test_a_spread_of_zero_leaves_its_block():
    (block,) = oc.compile(BASE + "vary log(k), log(V), log(s); sd(V) = 0").blocks
    assert block.names == ("k", "s")


def test_by_is_not_reserved():
    model = oc.compile("dx = by - x*by_2; by ~ normal(0, 1); vary by; vary by_2, by by OCC")
    assert [block.names for block in model.blocks] == [("by",), ("by_2|OCC", "by|OCC")]
    assert oc.compile(BASE + "vary k by by").occasion_columns == ("by",)


def test_priors_name_the_column():
    model = oc.compile(
        BASE + "vary k, V by OCC; vary s by day; sd(s | day) ~ halfnormal(1)\n"
        "precision(V|OCC, k|OCC) ~ wishart(3, [[1, 0], [0, 2]])"
    )
    assert list(model.priors) == ["sd(s|day)"]
    assert model.blocks[0].wishart.scale == ((2, 0), (0, 1))


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_explain_shows_what_is_fixed(format):
    text = oc.explain(BASE + "k = 0.25; vary log(k) by OCC; sd(k|OCC) = 0.125", format)
    assert all(part in text for part in ("median", "0.25", "OCC", "0.125"))


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("sd(k) = 0.3", "'k' does not vary between subjects"),
        ("vary k by OCC; sd(k) = 0.3", r"Did you mean 'k\|OCC'"),
        ("vary k; sd(V|OCC) = 0.3", r"Add 'vary log\(V\) by OCC'"),
        ("vary k; sd(k) = -1", "cannot be negative"),
        ("vary k; sd(k) = V", "must be a number"),
        ("vary k; sd(k) = 1; sd(k) = 2", "fixed already"),
        ("vary k; sd(k) = 1; precision(k) ~ gamma(1, 1)", "fixed already"),
        ("vary k, V; sd(k) = 1; precision(k, V) ~ wishart(3, [[1, 0], [0, 1]])", "fixed already"),
        ("k = 0; vary log(k)", "median must be above 0"),
        ("k = 1; vary logit(k)", "between 0 and 1"),
        ("k = 1; vary k; k ~ normal(0, 1)", "takes no prior"),
        ("k = 1; vary k; k > 2", "can never hold"),
        ("k = 2*V; vary k", "is a definition"),
        ("k = 2*V; V = 1; vary k, V", "is a definition"),
        ("vary k by OCC; vary log(k) by OCC", "varies twice"),
        ("vary k by V", "needs a column, but 'V' is a parameter"),
        ("vary k by t", "needs a column"),
        ("vary k by", "a column must follow"),
        ("vary k by OCC, V", "one 'by', at its end"),
        ("vary k by OCC by day", "one 'by', at its end"),
        ("z = exp(k|V)", "has no meaning here"),
    ],
)
def test_bad_variation(statements, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.compile(BASE + statements)

"""What a result keeps of its table: the account of the reading, units, and dates."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import odecomp as oc
from odecomp.data import Cleaned

MODEL = 'input sex; dx = -k*(1 + (sex == "male"))*x; x(0) = 10; y ~ normal(x, s)'
DAYS = np.array([0, 1, 2, 4, 7])


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    frame = pd.concat(
        pd.DataFrame(
            {
                "Subject": label,
                "Date": pd.Timestamp("2024-02-27") + pd.to_timedelta(DAYS, "D"),
                "Y [µg/L]": 10 * np.exp(-k * DAYS) + 0.001 * (-1.0) ** DAYS,
                "sex": sex,
                "age": 40,
            }
        )
        for label, sex, k in [("a", "male", 0.4), ("b", "<b>f</b>", 0.2), ("c", "male", 0.4)]
    )
    path = tmp_path_factory.mktemp("dated") / "book.xlsx"
    frame.to_excel(path, sheet_name="Run 2", index=False)
    return oc.fit(MODEL, path, progress=False)


def test_the_summary_says_how_the_table_was_read(dated):
    for words in (
        "Sheet: Run 2",
        "Subject: subject; Date: time; Y [µg/L]: measures y; sex: input sex",
        "Times are in days since 2024-02-27",
        "Rows at each level of sex: <b>f</b> (5), male (10)",
        "Columns of numbers that are not used: age",
    ):
        assert words in str(dated)
    assert "&lt;b&gt;f" in dated._repr_html_()
    assert dated.reading["levels"] == {"sex": {"<b>f</b>": 5, "male": 10}}


@pytest.mark.parametrize("kind", ["curves", "subjects", "vpc"])
def test_plots_show_the_units(dated, kind):
    axes = dated.plot(kind).axes[-1]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (days since 2024-02-27)", "µg/L")


def test_predictions_take_and_give_dates(dated):
    dates = pd.to_datetime(["2024-03-01 00:00", "2024-03-10 12:00"])
    regimen = {"date": ["01 Mar 2024", "10 Mar 2024 12:00"], "sex": "male"}
    hours = {"Time (h)": [72, 300], "sex": "male"}
    forms = [dates, dates.tolist(), dates.to_numpy(), pd.Series(dates), dates.astype(str).tolist()]
    for times in (*forms, [3, 12.5], dates - pd.Timestamp("2024-02-27"), regimen, hours):
        found = dated.predict(times, "a").query("name == 'x'")
        assert (found.time.tolist(), found.date.tolist()) == ([3, 12.5], dates.tolist())
        assert_allclose(found.estimate, 10 * np.exp(-0.4 * found.time), rtol=5e-3)
    assert dated.predict("2024-03-01", "a").time.iloc[0] == 3


def test_dates_need_data_with_dates(series, dated):
    with pytest.raises(oc.DataError, match="plain numbers"):
        series.predict(["2024-03-01"])
    with pytest.raises(oc.DataError, match="Give dates"):
        dated.predict(["14:00"])
    with pytest.raises(oc.DataError, match="date_order"):
        dated.predict(["03/04/2024"])
    assert dated.predict(["03/04/2024"], "a", columns={"date_order": "mdy"}).time.iloc[0] == 6


def test_dates_in_a_time_zone():
    dates = pd.date_range("2024-03-29", periods=5, tz="Europe/Berlin")
    table = {"time": dates, "x": 10 * np.exp(-0.1 * np.arange(5))}
    found = oc.fit("dx = -k*x", table, columns={"time_unit": "h"}).predict(["2024-04-01"])
    assert (found.time.iloc[0], found.date.iloc[0]) == (71, dates[3])


def test_the_reading_is_saved(dated, tmp_path):
    dated.save(tmp_path / "fit.nc")
    loaded = oc.load(tmp_path / "fit.nc")
    assert (str(loaded), loaded.reading) == (str(dated), dated.reading)
    assert loaded.predict(["2024-03-01"]).equals(dated.predict(["2024-03-01"]))


def test_a_saved_table_opens_although_it_would_now_be_refused(tmp_path):
    """The first version accepted each of these cells, and recorded neither clock nor account."""
    model = f"{MODEL}; input loq; z = loq".replace("y ~ normal(x", "dw = x - w; DV ~ normal(w")
    table = {
        "id": np.repeat(["A", "a", "C1", "1", "1.0000E+00"], 3),
        "time": np.tile([20240301.0, 20240302, 20240303], 5),
        "amt": np.tile([5.0, 0, 0], 5),
        "ii": np.tile([12.0, 0, 0], 5),
        "DV": np.tile([1.0, 2, 0], 5),
        "cens(DV)": np.tile([0, 0, 1], 5),
        "sex": np.repeat(["male", "M", "female", "N/A", "male"], 3),
        "loq": 0.5,
    }
    model = model.replace("x(0) = 10", "k = 0.3")
    with pytest.raises(oc.DataError):
        oc.fit(model, table)
    oc.fit(model, Cleaned(table), progress=False).save(path := tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        record = json.loads(file.attrs["record"])
        del record["clock"], record["account"]
        file.attrs["record"] = json.dumps(record)
    dataset = oc.load(path).outcome.dataset
    assert dataset.ids == ("1", "1.0000E+00", "A", "C1", "a")
    assert dataset.observed.time.tolist() == table["time"].tolist()
    assert dataset.observed.value.tolist() == table["DV"].tolist()

from html.parser import HTMLParser

import pandas as pd
import pytest

import emkit
from emkit import report
from tests.inference import zoo
from tests.reference import FAITHFUL

NAMES = ["<script>x</script> & $a$", "two\nlines\x1b[0m"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def fit():
    return emkit.fit(emkit.GaussianMixture(2), pd.DataFrame(FAITHFUL, columns=NAMES), rng=0)


def test_names_stay_text_in_html(fit):
    source = emkit.summary(fit)._repr_html_()
    assert "script" not in Page(source).tags
    assert NAMES[0] in Page(source).text
    assert "$a$" not in source


def test_names_cannot_rearrange_a_terminal(fit):
    for text in (repr(fit), repr(emkit.summary(fit))):
        assert r"two\nlines\x1b[0m" in text


def test_the_summary_gives_estimates_errors_and_criteria_by_column_name():
    fit = zoo.fitted("frame")
    summary = emkit.summary(fit, level=0.9)
    mean, error = (p.components.means[1, 1] for p in (fit.params, summary.standard_errors))
    row = next(line for line in repr(summary).splitlines() if line.startswith("means[1, waiting]"))
    assert row.split()[2:4] == [f"{mean:.5g}", f"{error:.5g}"]
    assert f"BIC {fit.bic:.2f}, ICL {fit.icl:.2f}" in repr(summary)
    assert "Column 'constant' is constant" in repr(summary)
    frame = summary.to_frame().set_index("parameter")
    assert len(frame) == 2 + 4 + 6  # one triangle of each covariance
    assert frame.low["means[1, waiting]"] == pytest.approx(mean - 1.644854 * error)


def test_a_model_is_named_by_the_settings_that_are_not_defaults():
    assert report.name(emkit.GaussianMixture(2)) == "Mixture(Gaussian(), k=2)"
    assert report.name(emkit.GaussianMixture(3, "VEV").family) == "Gaussian(covariance='VEV')"
    assert report.name(zoo.ALL["float"][0]) == "Linkage"
    assert report.name(zoo.ALL["family"][0]) == "Mixture(Geometric, k=2)"

"""Tables of frequencies, and options in forms that could be misread."""

from dataclasses import replace

import pandas as pd
import pytest

import betahat as bh
from betahat.analysis.next_step import prediction_advice
from betahat.core.errors import OptionError

PENGUINS = bh.example("penguins")
CELLS = PENGUINS.drop_nulls().group_by("species", "island", "sex", maintain_order=True).len("Freq")
CAUTION = "If the weights count observations"
ONE_PREDICTOR = "body_mass_g ~ flipper_length_mm"


def test_a_validation_of_cells_says_that_it_holds_them_out_whole():
    assert CAUTION in str(bh.compare("sex ~ species", CELLS, ["glm"], weights="Freq"))
    assert CAUTION in str(bh.cross_validate("sex ~ species", CELLS, weights="Freq"))


def test_other_weights_and_repeated_rows_get_no_such_caution():
    cells = pd.DataFrame(CELLS.to_dict(as_series=False))
    repeated = cells.loc[cells.index.repeat(cells["Freq"])]
    assert CAUTION not in str(bh.cross_validate("sex ~ species", repeated))
    assert CAUTION not in str(bh.cross_validate("sex ~ species", CELLS, weights="Freq / 7"))
    assert CAUTION not in str(bh.cross_validate(ONE_PREDICTOR, PENGUINS, weights="year"))


def test_an_analysis_draws_no_advice_from_a_comparison_of_cells():
    analysis = bh.analyze("sex ~ species", CELLS, weights="Freq", compare=False)
    comparison = bh.compare("sex ~ species", CELLS, ["glm"], weights="Freq")
    assert comparison.recommends_baseline
    assert prediction_advice(replace(analysis, comparison=comparison)) is None


def test_a_comparison_states_its_level_in_full():
    text = " ".join(str(bh.compare(ONE_PREDICTOR, PENGUINS, ["ols"], level=0.975)).split())
    assert "97.5% confidence" in text


@pytest.mark.parametrize("models", [("ridge",), ["ridge"]])
def test_fitted_curves_vary_the_model_that_is_listed(models):
    curves = bh.fitted_curves(ONE_PREDICTOR, PENGUINS, models, values=[2, 1])
    assert curves.table.columns == ["flipper_length_mm", "penalty=2", "penalty=1"]


def test_fitted_curves_vary_only_one_model():
    with pytest.raises(OptionError, match="vary one model"):
        bh.fitted_curves(ONE_PREDICTOR, PENGUINS, ("ridge", "knn"), values=[2, 1])


def test_a_learning_curve_takes_one_share_but_not_none():
    assert bh.learning_curve(ONE_PREDICTOR, PENGUINS, shares=0.5).table.height == 1
    with pytest.raises(OptionError, match="shares"):
        bh.learning_curve(ONE_PREDICTOR, PENGUINS, shares=[])

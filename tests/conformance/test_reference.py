"""Every reference case, through the public interface. A runner returns every key of `expect`."""

import json

import numpy as np
import pytest
from conformance.runners import RUNNERS
from support import REFERENCES, reference_path

import betahat as bh

CASES = [
    case | {"folder": folder}
    for folder in REFERENCES
    for file in sorted(folder.glob("expected/*.json"))
    for case in json.loads(file.read_text())
]


def agree(got, want, tolerance, where):
    if want is None:
        assert got is None or np.isnan(got), where
    elif isinstance(want, dict):
        for key in want:
            agree(
                got[key],
                want[key],
                tolerance.get("by_key", {}).get(key, tolerance),
                f"{where}.{key}",
            )
    elif np.asarray(want).dtype.kind == "U":
        assert np.asarray(got).tolist() == want, where
    else:
        got, want = np.asarray(got, float), np.asarray(want, float)
        assert got.shape == want.shape, where
        np.testing.assert_allclose(got, want, tolerance["rtol"], tolerance["atol"], err_msg=where)


def test_the_folder_has_cases():
    assert CASES


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case):
    got = RUNNERS[case["kind"]](
        case["formula"], bh.read(reference_path(case["data"], case["folder"])), case["options"]
    )
    expect = dict(case["expect"])
    if "p_g1" in expect:  # clustered p-values have G - 1 degrees of freedom
        expect["p"] = expect.pop("p_g1")
    if "loglik_at_least" in expect:  # the reference may stop short of the maximum
        tolerance = case["tolerance"].get("by_key", {}).get("loglik_at_least", case["tolerance"])
        assert got["loglik"] >= expect.pop("loglik_at_least") - tolerance["atol"]
    agree(got, expect, case["tolerance"], case["id"])

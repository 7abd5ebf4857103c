import pytest

from tensordoc import wording


def test_numbers_never_round_to_a_falsehood():
    assert [wording.percent(share) for share in (0, 1e-9, 99.9999, 100)] == [
        "0.00%",
        "<0.01%",
        ">99.99%",
        "100.00%",
    ]
    assert [wording.short(count) for count in (999, 999_999, 1_543_490_560)] == ["999", "1M", "1.54B"]


@pytest.mark.parametrize(
    ("mebibytes", "options", "text"),
    [
        (377.12, {}, "380 MiB"),
        (98.25, {}, "98 MiB"),
        (2.34, {}, "2.3 MiB"),
        (1010, {}, "1 GiB"),
        (18.33 * 1024, {}, "18.3 GiB"),
        (641.3 * 1024, {}, "640 GiB"),
        (242, {"is_upper_bound": True}, "250 MiB"),
        (8.02 * 1024, {"limit": 8 * 2**30}, "8.02 GiB"),
        (7.98 * 1024, {"limit": 8 * 2**30}, "8 GiB"),
        (377, {"limit": 378 * 2**20}, "377.00 MiB"),
    ],
)
def test_an_estimate_is_rounded_but_never_across_a_limit(mebibytes, options, text):
    assert wording.estimate(int(mebibytes * 2**20), **options) == text

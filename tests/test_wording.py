from tensordoc import wording


def test_numbers_never_round_to_a_falsehood():
    assert [wording.percent(share) for share in (0, 1e-9, 99.9999, 100)] == [
        "0.00%",
        "<0.01%",
        ">99.99%",
        "100.00%",
    ]
    assert [wording.short(count) for count in (999, 999_999, 1_543_490_560)] == ["999", "1M", "1.54B"]

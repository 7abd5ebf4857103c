import pytest

from tensordoc.reading.sources.concurrent import concurrently


def test_results_come_in_order_and_may_be_errors():
    items = [*range(50), None, ValueError("returned")]
    assert list(concurrently(lambda item: item, items, 3)) == items


def test_an_error_is_raised_in_its_turn():
    results = concurrently(lambda item: 6 // item, [2, 0, 3], 2)
    assert next(results) == 3
    with pytest.raises(ZeroDivisionError):
        next(results)

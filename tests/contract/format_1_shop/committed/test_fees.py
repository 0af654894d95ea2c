from fees import fee


def test_paid():
    assert fee(49) == 5


def test_free():
    assert fee(50) == 0

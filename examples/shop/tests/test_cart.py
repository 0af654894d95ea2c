from decimal import Decimal

import pytest

from shop.cart import Cart


def test_an_empty_cart_costs_nothing():
    assert Cart().total() == 0


def test_a_small_order_pays_for_shipping():
    cart = Cart()
    cart.add("tea", "4.50", quantity=2)
    assert cart.total() == Decimal("13.90")


def test_a_large_order_ships_for_free():
    cart = Cart()
    cart.add("kettle", "64.00")
    assert cart.total() == Decimal("64.00")


def test_free_shipping_starts_at_fifty():
    cart = Cart()
    cart.add("teapot", "25.00", quantity=2)
    assert cart.total() == Decimal("50.00")


def test_a_quantity_of_zero_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        Cart().add("tea", "4.50", quantity=0)

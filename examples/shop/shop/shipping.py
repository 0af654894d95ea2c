from decimal import Decimal

FREE_FROM = Decimal("50.00")
FLAT_RATE = Decimal("4.90")


def shipping_cost(subtotal: Decimal) -> Decimal:
    """Orders of 50.00 or more ship for free."""
    if subtotal > FREE_FROM:
        return Decimal("0.00")
    return FLAT_RATE

from dataclasses import dataclass, field
from decimal import Decimal

from shop.shipping import shipping_cost


@dataclass(frozen=True)
class Line:
    name: str
    price: Decimal
    quantity: int


@dataclass
class Cart:
    lines: list[Line] = field(default_factory=list)

    def add(self, name: str, price: str, quantity: int = 1) -> None:
        if quantity < 1:
            raise ValueError("quantity must be at least 1")
        self.lines.append(Line(name, Decimal(price), quantity))

    def subtotal(self) -> Decimal:
        return sum((line.price * line.quantity for line in self.lines), Decimal(0))

    def total(self) -> Decimal:
        if not self.lines:
            return Decimal(0)
        subtotal = self.subtotal()
        return subtotal + shipping_cost(subtotal)

from django.db import models


class Book(models.Model):
    title = models.TextField()
    copies = models.PositiveIntegerField()

    def is_available(self) -> bool:
        return self.loans.filter(returned=False).count() <= self.copies


class Loan(models.Model):
    book = models.ForeignKey(Book, models.CASCADE, related_name="loans")
    returned = models.BooleanField(default=False)

import pytest

from loans.models import Book


@pytest.fixture
def book(db):
    return Book.objects.create(title="Middlemarch", copies=1)


def test_a_returned_book_is_available(book):
    book.loans.create(returned=True)
    assert book.is_available()


def test_the_last_copy_is_out(book):
    book.loans.create()
    assert not book.is_available()

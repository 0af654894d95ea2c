import gc
import time
from concurrent.futures import ThreadPoolExecutor

from proofmend.analysis.imports import imported_words
from proofmend.analysis.source import Source, parse_module

NEWER = """\
lazy from shop import cart
def total[T](items: T):
    try:
        return cart.add(items)
    except KeyError, cart.Empty:
        return 0
"""


def test_a_file_for_a_newer_python_than_ours_is_read_with_everything_in_its_place():
    source = Source(NEWER)
    (found,) = source.definitions
    caught = found.node.body[0].handlers[0].type
    assert (found.name, found.lines) == ("total", range(2, 7))
    assert (
        NEWER[source.offset(5, caught.col_offset) : source.offset(5, caught.end_col_offset)] == "KeyError, cart.Empty"
    )
    assert b"cart" in imported_words(NEWER.encode())


def test_threads_can_parse_at_once_though_a_collection_lets_another_run_in_the_middle():
    def count_statements(depth):
        return count_statements(depth - 1) if depth else len(parse_module("x = [f(1)]\n" * 500).body)

    gc.callbacks.append(lambda phase, details: time.sleep(0.0001))
    try:
        with ThreadPoolExecutor(2) as pool:
            assert set(pool.map(count_statements, range(8))) == {500}
    finally:
        gc.callbacks.pop()

import threading

import pytest

from limner.media.prefetch import map_ahead, map_overlapping


def test_calls_overlap_after_the_first_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=30)

    def work(number):
        if number:
            meeting.wait()  # It breaks unless three calls run at once.
        return number, threading.current_thread() is threading.main_thread()

    assert list(map_overlapping(work, range(7), 3)) == [(number, number == 0) for number in range(7)]


def test_one_at_once_takes_no_source_before_its_turn():
    sources = iter(range(9))
    results = map_overlapping(str, sources, 1)
    assert [next(results), next(results), next(sources)] == ["0", "1", 2]


@pytest.mark.parametrize(
    "mapped",
    [lambda each: map_ahead(str, each, threads=2, ahead=4), lambda each: map_overlapping(str, each, 3)],
)
def test_sources_that_break_off_lose_none_of_the_results_before(mapped):
    def sources():
        yield from range(3)
        raise OSError("unplugged")

    results = mapped(sources())
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    with pytest.raises(OSError, match="unplugged"):
        next(results)

from promises.interface import current, promised, shown


def test_every_promised_name_flag_and_route_is_still_there():
    assert sorted(promised() - current()) == []


def test_whatever_the_manual_shows_has_been_promised():
    assert sorted(shown() - promised()) == [], "run: python tests/promises/interface.py"

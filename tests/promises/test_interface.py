from promises.interface import current, promised


def test_every_promised_name_flag_and_route_is_still_there():
    assert sorted(promised() - current()) == []


def test_whatever_is_new_has_been_promised():
    assert sorted(current() - promised()) == [], "run: python tests/promises/interface.py"

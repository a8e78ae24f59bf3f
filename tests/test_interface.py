import interface


def test_nothing_that_was_released_is_gone():
    assert not interface.pinned() - interface.current()


def test_all_that_is_public_is_pinned():
    assert not interface.current() - interface.pinned(), "run python tests/interface.py"

import gc

import pytest

from rota_events.garbage import MANY_OBJECTS, collector_paused


def test_the_collector_is_left_as_it_was_even_after_an_error():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()


def test_many_new_objects_are_old_at_once_and_can_still_be_collected():
    with collector_paused():
        made = [[] for _ in range(2 * MANY_OBJECTS)]
    assert any(each is made for each in gc.get_objects(generation=2))

"""Past usage is the decaying average that exact arithmetic gives, however often it is updated."""

from random import Random

import pytest

from rota_events.model.resources import CPU
from rota_events.state.past_usage import advanced, average_of
from rota_events.times import DAY, HOUR


@pytest.mark.parametrize("seed", range(10))
def test_it_follows_the_exact_average(seed):
    random, past, exact, now_us = Random(seed), advanced(None, {}, 0, DAY), 0.0, 0
    for _ in range(300):
        cores, span_us = random.choice([0, 1, 64, 5000]) * 1000, int(10 ** random.uniform(2, 11))
        now_us += span_us
        exact = cores + (exact - cores) * 0.5 ** (span_us / DAY)
        past = advanced(past, {CPU: cores}, now_us, DAY)
        assert average_of(past, {}, now_us, DAY).get(CPU, 0) == pytest.approx(
            exact, rel=2e-3, abs=1
        )


def test_it_halves_in_a_half_life_and_is_gone_in_the_end():
    full = advanced(advanced(None, {}, 0, HOUR), {CPU: 8000}, 100 * HOUR, HOUR)
    after = [average_of(full, {}, (100 + hours) * HOUR, HOUR) for hours in (0, 1, 3, 100)]
    assert after == [{CPU: 8000}, {CPU: 4000}, {CPU: 1000}, {}]


def test_a_half_life_of_zero_remembers_nothing():
    assert average_of(advanced(None, {}, 0, 0), {CPU: 8000}, HOUR, 0) == {}

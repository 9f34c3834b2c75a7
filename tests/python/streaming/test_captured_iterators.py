import pytest

import stoker


def test_an_iterator_is_an_argument_or_is_refused():
    strategy, iterator = stoker.Strategy(), iter(stoker.data.Dataset.range(9))
    with pytest.raises(TypeError, match="as an argument"):
        strategy.run(lambda x: x + next(iterator), [0])
    assert [int(strategy.run(lambda given: next(given), [iterator])) for _ in range(3)] == [0, 1, 2]

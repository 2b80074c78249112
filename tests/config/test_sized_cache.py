"""The size-bounded cache, and the JSON codec."""

import json

from config.core.json_codec import decode_json, encode_json
from config.core.sized_cache import SizedCache


def test_least_recently_used_values_are_evicted_above_the_size_limit():
    cache = SizedCache(10)
    cache.put_value("a", "A", 4)
    cache.put_value("b", "old", 6)
    cache.put_value("b", "B", 4)
    assert cache.get_value("a") == "A"
    cache.put_value("c", "C", 4)
    assert list(map(cache.get_value, "abc")) == ["A", None, "C"]

    cache.put_value("d", "D", 11)
    assert list(map(cache.get_value, "acd")) == [None, None, "D"]


def test_json_round_trip_keeps_a_lone_surrogate_and_a_large_integer():
    for value in ({"text": "缓存\r\n😀", "count": 2**70, "ratio": 0.1}, {"text": "cut \ud83d"}):
        assert json.loads(encode_json(value)) == value
        assert decode_json(json.dumps(value).encode()) == value

"""Configurations and their text."""

import random

import numpy as np
import pytest

from q8mm import Config
from q8mm.simulator.config import CONFIGS, FEATURES, WEIGHT_FORMATS, get_config


def test_the_named_ones():
    assert {name: c.macs_per_cycle for name, c in CONFIGS.items()} == {
        "tiny": 64,
        "small": 128,
        "edge": 512,
        "default": 2048,
        "large": 8192,
    }
    assert [config.name for config in CONFIGS.values()] == list(CONFIGS)
    assert (CONFIGS["default"].bus_bytes, CONFIGS["tiny"].formats) == (64, ("q8_0",))


def test_any_configuration_comes_back_from_its_name():
    rng = random.Random(0)
    for _ in range(200):
        config = Config(
            rows=1 << rng.randrange(6),
            cols=np.int64(1 << rng.randrange(6)),
            tile_m=rng.choice((32, 128, 256)),
            formats=["Q8_0", *rng.sample(WEIGHT_FORMATS, rng.randrange(len(WEIGHT_FORMATS) + 1))],
            features=iter(rng.sample(FEATURES, rng.randrange(len(FEATURES) + 1))),
            read_latency=rng.choice((True, 64, 999)),
            bandwidth=rng.choice((1, rng.uniform(0.001, 1))),
        )
        assert get_config(config.name) == config
        assert hash(get_config(config.name)) == hash(config)


def test_text_in_any_case_and_the_variable(monkeypatch):
    assert get_config(" Rows = 4, formats=Q4_0+q8_0 ") == Config(rows=4, formats=("q8_0", "q4_0"))
    monkeypatch.setenv("Q8MM_CONFIG", "TINY")
    assert (get_config().name, get_config("large").name) == ("tiny", "large")
    monkeypatch.setenv("Q8MM_CONFIG", "")
    assert get_config() == Config()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("tiny,", "tiny"),
        ("tiny, ,rows=4,", "tiny,rows=4"),
        ("formats=q8_0 + q4_0", "default,formats=q8_0+q4_0"),
        ("features=none", "default,features=none"),
        ("Memory=DDR4-2400,clock_mhz=300.0", "default,memory=ddr4-2400,clock_mhz=300"),
        ("features=", "default,features=none"),
        ("tiny,features=ALL", "tiny,features=all"),
        ("formats=all,features=all", "default"),
    ],
)
def test_usual_spellings(text, name):
    assert get_config(text).name == name


def test_a_complete_set_is_left_to_the_rtl():
    assert not {"Formats", "Features"} & CONFIGS["small"].parameters.keys()
    parameters = get_config("formats=q8_0+q4_0,features=sums+queue").parameters
    assert (parameters["Formats"], parameters["Features"]) == ("64'h104", 0x42)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("huge", "default, tiny, small, edge, large"),
        (",", "unknown configuration"),
        ("default,features", "features needs a value, as in features=all"),
        ("tiny,rows", "rows needs a value"),
        ("formats=none", "must have q8_0"),
        ("tiny,lanes=2", "unknown setting 'lanes'"),
        ("rows=3", "power of two from 1 to 32, not 3"),
        ("rows=many", "rows needs a number"),
        ("memory=ddr9", "the memories are ideal, ddr4-2400"),
        ("memory=hbm2,read_latency=9", "latencies of its own"),
        ("clock_mhz=nan", "clock_mhz must be above 0"),
        ("read_latency=0", "read_latency must be from 1"),
        ("bandwidth=nan", "bandwidth must be"),
        ("formats=q4_0", "must have q8_0"),
        ("formats=q8_0+q8_1", "be among"),
        ("features=tanh", "unknown feature 'tanh'"),
    ],
)
def test_bad_text_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        get_config(text)


@pytest.mark.parametrize("wrong", [{"rows": 4.0}, {"outstanding": "4"}, {"formats": "q8_0"}])
def test_a_wrong_type_is_named(wrong):
    with pytest.raises(TypeError, match=next(iter(wrong))):
        Config(**wrong)

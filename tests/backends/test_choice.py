"""Which back end gives the reference."""

import json

import pytest

from kconform.backends.choice import chosen_backend
from kconform.core.errors import InputError
from kconform.core.stack import Stack
from kconform.routes import select_routes

ALL = Stack("python", dict.fromkeys(("tensorflow", "keras", "jax", "torch"), "3"))


@pytest.fixture(autouse=True)
def keras_json(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    return tmp_path / "keras.json"


def test_the_option_comes_before_the_variable_and_that_before_the_file(keras_json, monkeypatch):
    assert chosen_backend(None, ALL) == "tensorflow"
    keras_json.write_text(json.dumps({"backend": "jax"}))
    assert chosen_backend(None, ALL) == "jax"
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    assert chosen_backend(None, ALL) == "torch"
    assert chosen_backend("tensorflow", ALL) == "tensorflow"


def test_a_missing_back_end_is_named_with_what_to_install():
    with pytest.raises(InputError, match=r"kconform\[jax\]"):
        chosen_backend("jax", Stack("python", {"tensorflow": "2", "keras": "3"}))


def test_a_route_keeps_its_name_on_each_back_end():
    routes = select_routes(["onnx"], ["tensorflow", "jax", "torch"])
    assert [route.name for route in routes] == ["onnx", "jax/onnx", "torch/onnx"]

"""The written schema is the whole of what is stored, and files do not depend on the code's names."""

import pkgutil
from dataclasses import dataclass, fields

import pytest

from covercast.core import weights
from covercast.storage import archive, codec
from covercast.storage.schema import SCHEMA, attributes


@pytest.mark.parametrize("tag", SCHEMA)
def test_a_record_lists_every_field_of_its_class(tag):
    cls = pkgutil.resolve_name(f"covercast.{SCHEMA[tag]['class']}")
    assert sorted(attributes(tag).values()) == sorted(field.name for field in fields(cls))


def test_a_class_and_its_attribute_can_be_renamed_without_changing_the_file(monkeypatch):
    @dataclass
    class Fading:
        factor: float

    saved = archive.dumps(weights.Decay(0.9))
    Fading.__module__ = weights.__name__
    monkeypatch.delattr(weights, "Decay")
    monkeypatch.setattr(weights, "Fading", Fading, raising=False)
    monkeypatch.setitem(
        SCHEMA, "decay", SCHEMA["decay"] | {"class": "core.weights:Fading", "attributes": {"rate": "factor"}}
    )
    monkeypatch.setitem(codec._TAGS, "covercast.core.weights:Fading", "decay")
    assert archive.loads(saved, "It") == Fading(0.9)
    assert archive.dumps(Fading(0.9)) == saved

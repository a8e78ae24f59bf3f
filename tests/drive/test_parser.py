from importlib.metadata import EntryPoint

import pytest

from splatad_ns.drive import parser
from splatad_ns.drive.log import LogError


def test_an_unknown_layout_names_the_path_and_the_parsers(tmp_path):
    with pytest.raises(LogError, match=rf"{tmp_path.name} is not in a known layout.*kitti"):
        parser.recognise(tmp_path)
    with pytest.raises(LogError, match="absent does not exist"):
        parser.recognise(tmp_path / "absent")


def test_a_broken_third_party_parser_does_not_stop_the_others(monkeypatch):
    group = parser.ENTRY_POINT_GROUP
    entries = [EntryPoint("broken", "no_such_package:Parser", group), *parser.entry_points(group=group)]
    monkeypatch.setattr(parser, "entry_points", lambda group: entries)
    with pytest.warns(UserWarning, match="'broken'.*no_such_package"):
        found = parser.parsers()
    assert "kitti" in found
    assert "broken" not in found

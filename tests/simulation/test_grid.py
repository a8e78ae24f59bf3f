import re

import pytest

from splatad_ns.simulation import Grid, Scenario, SimulationError


@pytest.fixture
def file(tmp_path):
    def written(text):
        (path := tmp_path / "grid.yaml").write_text(text)
        return path

    return written


def test_a_cell_for_each_combination_of_the_lists(file):
    grid = Grid.load(file("ego: {speed_kph: [30, 50]}\nactors: [{id: a, lead: {gap: [5, 7.5, 1e1], left: 1}}]"))
    found = [(cell.scenario.entry.ego.speed_kph, cell.scenario.entry.actors[0].lead.gap) for cell in grid]
    assert found == [(30, 5), (30, 7.5), (30, 10), (50, 5), (50, 7.5), (50, 10)] and len(grid) == 6
    assert next(iter(grid)).values == {"ego.speed_kph": 30, "actors[0].lead.gap": 5}


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("lidars: [{name: a, position: [0, 0, 2], elevations_deg: [1, 2]}]\nlighting: {ambient: [0, 0.1, 0.2]}", []),
        ("lidars: [{name: a, position: [0, 0, [1.8, 2.2]]}]", ["lidars[0].position[2]"]),
        ("cameras: [b, {name: a, width: [64, 96]}]", ["cameras[1].width"]),
        ("ego: {shift: {left: [1, 2]}}", ["ego.shift.left"]),
        ("lighting: {preset: dusk, sun: {elevation_deg: [5, 9]}}", ["lighting.sun.elevation_deg"]),
        ("lighting: {lights: {type: point, position: [0, 0, 1], intensity: [1, 2]}}", ["lighting.lights.intensity"]),
        ("lidars: [{name: a, position: &p [1, 2, 3], max_range: *p}]", ["lidars[0].max_range"]),
    ],
)
def test_only_a_list_in_place_of_one_number_is_an_axis(file, text, keys):
    cells = list(Grid.load(file(text)))
    assert list(cells[0].values) == keys
    assert len({cell.scenario.text() for cell in cells}) == len(cells) and (len(cells) > 1) == bool(keys)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("lidars: [{name: a, position: [[0, 0, 1], [0, 1, 2], [1, 2, 3]]}]", "lidars[0].position[0]"),
        ("start: []", "start is an empty list"),
        ("start: [1, 1.0]", "start lists 1 twice"),
        ("start: [1 2]", "start lists '1 2'. Give numbers, with commas between"),
        ("start: [1, nan]", "start lists 'nan'"),
        ("version: [1, 2]", "version: input should be a valid integer"),
        ("ego: {speed_kph: [30, -5]}", "ego.speed_kph is -5"),
        (f"start: {list(range(40))}\nend: {list(range(40))}", "may have 1,000 cells, and this has 1,600"),
        (f"ego: {{shift: {[{'time': [n]} for n in range(21)]}}}", "may have 20 lists"),
    ],
)
def test_a_bad_list_is_refused_by_its_key(file, text, fault):
    with pytest.raises(SimulationError, match=f"grid.yaml: .*{re.escape(fault)}"):
        list(Grid.load(file(text)))


def test_what_takes_one_scenario_says_how_to_render_a_grid(file):
    with pytest.raises(SimulationError, match=r"ego.shift.up is a list.* splatad batch \S*grid.yaml --run RUN"):
        Scenario.load(file("ego: {shift: {up: [1, 2]}}"))

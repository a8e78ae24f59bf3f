import numpy as np
import pytest

from splatad_ns.drive.body.region import border_region

ROWS, COLUMNS = np.indices((30, 40))


@pytest.mark.parametrize("turns", range(4))
def test_the_region_is_the_smaller_side_of_a_rewarding_line_at_any_border(turns):
    line = ROWS == 3 + COLUMNS // 8
    gains, costs = np.rot90(line - 0.01, turns), np.rot90(np.where(line, 0.1, 2.0), turns)
    assert (border_region(gains, costs, least=5) == np.rot90(ROWS <= 3 + COLUMNS // 8, turns)).all()
    assert not border_region(gains, costs, least=40).any()


def test_gains_that_are_scattered_over_the_image_do_not_buy_all_of_it():
    line, scattered = ROWS == 24, (ROWS % 8 == 2) & (ROWS < 20) & (COLUMNS % 4 == 0)
    region = border_region((line | scattered) - 0.01, np.where(line, 0.1, 2.0), least=5)
    assert (region == (ROWS >= 24)).all()

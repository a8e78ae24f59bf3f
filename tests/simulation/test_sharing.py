"""One simulator serves threads and other processes, and its edits stay cheap."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

TIMES = np.linspace(0.05, 0.7, 6)


@pytest.fixture
def edited(street):
    car = street.scene.recording.actors[0].id
    return street.clone_actor(car, "copy").move_actor("copy", left=3).shift_ego(left=1)


def renders(simulator, time):
    photo, sweep = simulator.render_camera("front", time), simulator.render_lidar("top", time)
    return np.concatenate([photo.rgb.ravel(), photo.depth.ravel(), sweep.ranges, sweep.intensities])


def test_a_pickled_simulator_renders_the_same_with_its_edits(street, edited):
    expected = renders(edited, 0.3)
    assert (expected != renders(street, 0.3)).any()
    np.testing.assert_array_equal(renders(pickle.loads(pickle.dumps(edited)), 0.3), expected)


def test_threads_get_what_one_thread_does(edited):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda time: renders(edited, time), TIMES))
    np.testing.assert_array_equal(found, [renders(edited, time) for time in TIMES])


def test_asking_for_the_state_with_gradients_on_does_not_stop_the_culling(street):
    street.state_at(0.3)
    with torch.no_grad():
        assert street.state_at(0.3).gaussians.chunks is not None


class Written(TorchDispatchMode):
    """Counts the values that PyTorch's operators return."""

    values = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.values += result.numel() if isinstance(result, torch.Tensor) and not operator.is_view else 0
        return result


def test_the_work_of_cloning_is_linear_in_the_number_of_clones(street):
    car = street.scene.recording.actors[0].id

    def work(count):
        simulator = street
        with Written() as written, torch.no_grad():
            for clone in range(count):
                simulator = simulator.clone_actor(car, f"clone {clone}")
            assert len(simulator.state_at(0.3).present) == len(street.scene.recording.actors) + 1 + count
        return written.values

    few, some, many = work(1), work(100), work(200)
    assert many - some == pytest.approx((some - few) * 100 / 99, rel=0.02)

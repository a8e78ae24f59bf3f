import socket
from urllib.error import URLError

import numpy as np
import pytest
import torch
import torch.hub
import torchvision

from splatad_ns.evaluation import metrics
from splatad_ns.evaluation.metrics import chamfer_distance, image_metrics, lpips

IMAGE = torch.rand(40, 48, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No weights are cached, and each attempt to download them fails and is listed with its timeout."""
    attempts = []

    def download(*_, **__):
        attempts.append(socket.getdefaulttimeout())
        raise URLError("no route")

    monkeypatch.setattr(torch.hub, "_hub_dir", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    metrics._lpips_network.cache_clear()
    yield attempts
    metrics._lpips_network.cache_clear()


def test_psnr_and_ssim_of_two_flat_greys():
    scores = image_metrics(torch.full((16, 20, 3), 0.5), torch.full((16, 20, 3), 0.6))
    # Without variance, SSIM is its luminance term: (2ab + c) / (a² + b² + c), with c = 0.01².
    assert scores == pytest.approx({"psnr": 20, "ssim": 0.6001 / 0.6101}, abs=1e-3)


def test_psnr_pools_the_error_of_all_channels():
    red = torch.zeros(16, 16, 3)
    red[..., 0] = 0.3
    assert image_metrics(red, torch.zeros(16, 16, 3))["psnr"] == pytest.approx(-10 * np.log10(0.03), abs=1e-4)


def test_ssim_of_one_window_follows_the_formula():
    x, y = IMAGE[:11, :11], (IMAGE[:11, :11] + IMAGE[11:22, :11]) / 2
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    a, b = x.double().numpy(), y.double().numpy()

    def mean(values):
        return np.einsum("i,j,ijc->c", bell, bell, values) / bell.sum() ** 2

    luminance = (2 * mean(a) * mean(b) + 1e-4) / (mean(a) ** 2 + mean(b) ** 2 + 1e-4)
    spread = mean(a * a) - mean(a) ** 2 + mean(b * b) - mean(b) ** 2
    structure = (2 * (mean(a * b) - mean(a) * mean(b)) + 9e-4) / (spread + 9e-4)
    assert image_metrics(x, y)["ssim"] == pytest.approx((luminance * structure).mean(), abs=1e-4)


def test_chamfer_sums_both_squared_directions_per_true_point():
    one, two = np.array([[0.0, 0, 2]]), np.array([[0.0, 0, 0], [3, 0, 2]])
    assert chamfer_distance(one, two) == pytest.approx((4 + 4 + 9) / 2)
    assert chamfer_distance(two, one) == pytest.approx(4 + 9 + 4)


def test_offline_lpips_is_left_out_after_one_attempt_with_a_timeout(offline):
    before = socket.getdefaulttimeout()
    with pytest.warns(UserWarning, match="lpips is left out.*no route"):
        assert lpips(IMAGE, IMAGE) == lpips(IMAGE, IMAGE) == {}
    assert offline == [metrics.DOWNLOAD_TIMEOUT]
    assert socket.getdefaulttimeout() == before


@pytest.mark.parametrize("content", [b"", b"<html>Sign in to this network</html>", b"PK\x03\x04cut short"])
def test_lpips_is_left_out_if_its_weights_are_damaged(offline, tmp_path, content):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / torchvision.models.AlexNet_Weights.DEFAULT.url.split("/")[-1]).write_bytes(content)
    with pytest.warns(UserWarning, match="lpips is left out"):
        assert lpips(IMAGE, IMAGE) == {}
    assert not offline


def test_lpips_is_left_out_for_tiny_images(offline):
    with pytest.warns(UserWarning, match="32 pixels"):
        assert lpips(IMAGE[:31], IMAGE[:31]) == {}
    assert not offline


def test_with_weights_lpips_grows_with_the_difference(monkeypatch):
    torch.manual_seed(0)
    untrained = torchvision.models.alexnet().state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: untrained)
    same, near, far = (lpips(IMAGE.lerp(1 - IMAGE, share), IMAGE)["lpips"] for share in (0.0, 0.2, 1.0))
    assert 0 == same < near < far

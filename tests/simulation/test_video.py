import av
import numpy as np

from splatad_ns.formats.video import video


def test_colours_are_stored_and_tagged_as_bt709(tmp_path):
    with video(tmp_path / "a.mp4", 32, 32, 10) as add:
        add(np.full((32, 32, 3), (200, 30, 30), np.uint8))
    with av.open(tmp_path / "a.mp4") as container:
        (frame,) = container.decode(video=0)
        codec = container.streams.video[0].codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
    luma = 16 + 219 * (0.2126 * 200 + 0.7152 * 30 + 0.0722 * 30) / 255
    assert abs(frame.to_ndarray()[0, 0] - luma) < 1.5
    assert np.abs(frame.to_ndarray(format="rgb24") - np.array([200, 30, 30])).max() <= 3

"""What a scene is made of and how it is rendered. These settings are stored with the scene."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from splatad_ns.formats.settings import Settings

Channels = Annotated[int, Field(ge=0, le=1024)]
Width = Annotated[int, Field(ge=1, le=1024)]


@dataclass
class SceneConfig(Settings):
    """The scene's size, and the parts of the method that change how it is rendered."""

    feature_channels: Channels = 13
    """Learned values per Gaussian, besides its colour."""
    embedding_channels: Channels = 8
    """Learned values per sensor."""
    camera_decoder_width: Width = 32
    """Channels in the camera decoder's hidden layers."""
    lidar_decoder_width: Width = 32
    """Units in the lidar decoder's hidden layers."""
    camera_decoder: Literal["cnn", "mlp"] = "cnn"
    """What turns a pixel's features into colour. The MLP does not see neighbouring pixels, and is faster."""
    camera_rolling_shutter: bool = True
    """Move the camera and the actors while an image is read out."""
    lidar_rolling_shutter: bool = True
    """Move the lidar and the actors during a sweep."""
    antialiasing: bool = True
    """Lower the opacity of Gaussians that are smaller than a pixel or a beam."""
    sensor_embeddings: bool = True
    """Tell the decoders which sensor they serve."""
    blind_spots: bool = True
    """Learn which rays each lidar drops wherever it is, such as those that the vehicle itself blocks."""
    lidar_range: Literal["median", "expected"] = "median"
    """Which range a rendered sweep reports. The expected range leaves points floating behind edges."""
    trajectory_knot_spacing: Annotated[float, Field(ge=0.01, allow_inf_nan=False)] = 0.4
    """Seconds between the knots of the smooth correction to the vehicle's trajectory."""
    half_precision: bool = True
    """Run the camera decoder in bfloat16 on a GPU that has it. A CPU always works in float32."""
    deformation: bool = True
    """Let pedestrians and cyclists change shape over time."""
    lidar_opacity: bool = True
    """Give each Gaussian one opacity for cameras and another for lidars, as glass and foliage need."""
    exposure_drift: bool = True
    """Let each camera's appearance change smoothly over time, as exposure and white balance do."""
    flat_field: bool = True
    """Learn a fixed gain across each camera's image, for vignetting and the vehicle's own headlights."""
    skip_steep: bool = True
    """A lidar skips the Gaussians far above and below its beams, which motion would smear across them."""
    glare: bool = True
    """Let each camera add a smooth veil of light that changes over time, as when the sun shines into its lens."""
    sky_map: bool = True
    """Show a learned map of the sky behind the Gaussians."""

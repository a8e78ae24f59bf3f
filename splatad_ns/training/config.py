"""How a scene is trained. The defaults are the `splatad` method's. Points in a schedule are shares of the whole run."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from splatad_ns.formats.settings import Amount, Count, Settings, Share


@dataclass
class SeedingConfig(Settings):
    """Where the Gaussians start."""

    lidar_points: Count = 1_500_000
    """At most this many lidar returns seed the static world."""
    ground_points: Count = 500_000
    """About this many discs tile the ground in place of its returns, and are kept on it where it is smooth."""
    range_preference: Annotated[float, Field(ge=0, le=10)] = 0.0
    """A return's chance of being among them goes with this power of its range. Near surfaces are hit many times."""
    view_preference: Annotated[Amount, Field(ge=0.001)] = 1.0
    """How many times greater that chance is for a return that a camera sees."""
    stereo_points: Count = 300_000
    """At most this many points are placed by matching images, at pixels that no lidar reaches."""
    near_points: Count = 150_000
    """Random points within the lidar's reach of the path."""
    far_points: Count = 150_000
    """Random points beyond it, uniform in inverse distance out to 10 km."""
    carve: bool = True
    """Seed nothing where the vehicle drove, and guess nothing where a ray passed or an image shows the sky."""
    actor_points: Count = 500
    """Random points in each actor's box."""
    actor_share: Share = 0.25
    """At most this share of the Gaussian cap is seeded from the actors' lidar returns."""
    shadows: bool = True
    """Seed a dark patch on the ground under each moving vehicle, which moves with it. This needs ground points."""
    mirror_actors: bool = True
    """Seed a rigid actor's unseen side from its seen one."""
    scale: Annotated[Amount, Field(ge=0.001)] = 0.2
    """A Gaussian's first size, as a share of the distance to its three nearest neighbours."""
    follow_surfaces: bool = False
    """Start as discs in the plane of their neighbours, and not as balls."""
    random_colours: bool = True
    """Colour at random the seeds that no image shows, and the random ones. Otherwise they are plain."""
    informed_features: bool = True
    """Start the features from the returns' intensities, and not at random."""
    opacity: Annotated[float, Field(ge=0.01, le=0.99)] = 0.5
    """A Gaussian's first opacity."""


@dataclass
class LossConfig(Settings):
    """The weight of each term."""

    l1: Amount = 0.8
    """Mean absolute error of an image."""
    rms_share: Share = 0.8
    """The share of that weight which goes to the root mean square error. It does not give up on thin things."""
    ssim: Amount = 0.2
    """1 − SSIM of an image."""
    range: Amount = 0.1
    """Absolute error of the expected range, per metre."""
    agreement: Amount = 0.0
    """Negative logarithm of the share of a ray that ends near its measured range."""
    intensity: Amount = 1.0
    """Squared error of the intensity."""
    line_of_sight: Amount = 0.1
    """Opacity in front of a measured return."""
    ray_drop: Amount = 0.1
    """Binary cross-entropy of dropping a ray."""
    opacity: Amount = 0.005
    """Mean opacity, under MCMC."""
    scale: Amount = 0.001
    """Mean scale, per metre, under MCMC."""
    linear_velocity: Amount = 1e-6
    """Mean size of the captures' corrections to linear velocity."""
    angular_velocity: Amount = 1e-5
    """Mean size of the captures' corrections to angular velocity."""
    shift: Amount = 1e-2
    """Mean size of the corrections to the sensors' translations."""
    turn: Amount = 1e-3
    """Mean size of the corrections to the sensors' rotations."""
    sky: Amount = 0.2
    """Opacity in front of the open sky, if the scene has a sky map."""
    exposure: Amount = 0.03
    """Roughness of a camera's drifting appearance over time."""
    flat_field: Amount = 0.1
    """Roughness of a camera's flat field."""
    glare: Amount = 0.05
    """Mean brightness of the veil of glare, so that it holds only what the scene cannot."""
    normals: Amount = 0.0
    """How far the Gaussians on flat ground and walls extend along the lidar's normals, as a share of their size."""
    planes: Amount = 0.0
    """Those Gaussians' distance from the lidar's planes, per metre."""
    deformation: Amount = 0.3
    """Mean square of the deformations, and of their changes in space and time, per m²."""
    clipped_pixels: bool = True
    """Also correct the pixels that are rendered beyond white or black. Otherwise nothing pulls them back."""
    clear_margin: Amount = 0.8
    """Metres before a return at which the line of sight ends."""
    kept_rays: Annotated[float, Field(ge=0.01, le=1)] = 0.95
    """The share of returns, those with the least range error, that the range, intensity and sight terms count."""


@dataclass
class DensificationConfig(Settings):
    """How Gaussians are added and moved."""

    strategy: Literal["mcmc", "adaptive"] = "mcmc"
    """MCMC, or the original clone, split and prune (the paper's "no MCMC")."""
    max_gaussians: Annotated[int, Field(ge=1, lt=2**31)] = 5_000_000
    """The cap. Seeding keeps within it too."""
    start: Share = 1 / 60
    """When the first round comes."""
    stop: Share = 0.5
    """When the last one does."""
    rounds: Annotated[int, Field(ge=1)] = 145
    """How many rounds there are. A short run has fewer: they stay an epoch or 100 steps apart."""
    noise: Amount = 5e5
    """MCMC's noise on nearly transparent Gaussians, as a multiple of the learning rate of the means."""


@dataclass
class Rate(Settings):
    """A learning rate that rises along a quarter sine, then falls geometrically."""

    peak: Amount
    """The rate after the warm-up; 0 leaves the values as they are."""
    decay: Amount = 1.0
    """The last rate as a share of the peak."""
    warm_up: Share = 0.0
    """When the peak is reached."""
    settled: Share = 1.0
    """When the last rate is reached."""


@dataclass
class RatesConfig(Settings):
    """Adam's learning rates."""

    means: Rate = field(default_factory=lambda: Rate(1.6e-4, decay=0.01))
    features: Rate = field(default_factory=lambda: Rate(2.5e-3))
    opacities: Rate = field(default_factory=lambda: Rate(5e-2))
    scales: Rate = field(default_factory=lambda: Rate(5e-3))
    quats: Rate = field(default_factory=lambda: Rate(1e-3))
    decoders: Rate = field(default_factory=lambda: Rate(1e-3, warm_up=1 / 60))
    blind_spots: Rate = field(default_factory=lambda: Rate(0.1, decay=0.1))
    actors: Rate = field(default_factory=lambda: Rate(1e-3, decay=0.1, warm_up=1 / 12, settled=2 / 3))
    linear_velocities: Rate = field(default_factory=lambda: Rate(1e-3, decay=1e-3, warm_up=1 / 30))
    angular_velocities: Rate = field(default_factory=lambda: Rate(2e-4, decay=5e-4, warm_up=1 / 30))
    delays: Rate = field(default_factory=lambda: Rate(2e-4, decay=5e-4, warm_up=1 / 3))
    capture_poses: Rate = field(default_factory=lambda: Rate(1e-4, decay=5e-3))
    rig_shifts: Rate = field(default_factory=lambda: Rate(2e-4, decay=0.01, warm_up=1 / 30))
    rig_turns: Rate = field(default_factory=lambda: Rate(4e-5, decay=0.01, warm_up=1 / 30))
    lidar_biases: Rate = field(default_factory=lambda: Rate(5e-2, decay=0.3))
    deformation: Rate = field(default_factory=lambda: Rate(1e-2, decay=0.1, warm_up=1 / 12))
    exposure: Rate = field(default_factory=lambda: Rate(2e-2, decay=0.1, warm_up=0.05))
    flat_field: Rate = field(default_factory=lambda: Rate(0.01, decay=0.1))
    glare: Rate = field(default_factory=lambda: Rate(0.02, decay=0.1))
    sky: Rate = field(default_factory=lambda: Rate(5e-3, decay=0.2))


@dataclass
class TrainingConfig(Settings):
    """Everything about training that is not part of the scene."""

    seeding: SeedingConfig = field(default_factory=SeedingConfig)
    losses: LossConfig = field(default_factory=LossConfig)
    densification: DensificationConfig = field(default_factory=DensificationConfig)
    rates: RatesConfig = field(default_factory=RatesConfig)
    quarter_size_until: Share = 0.1
    """Until then, images are a quarter as wide."""
    half_size_until: Share = 0.2
    """Until then, they are half as wide."""
    optimize_velocities: bool = True
    """Learn corrections to the sensors' and the actors' velocities, and to the cameras' clocks."""
    optimize_capture_poses: bool = False
    """Learn a pose for each training capture. Held-out ones gain nothing, so this is for reconstruction."""
    correct_trajectory: bool = True
    """Register the training sweeps, then learn a smooth correction to the trajectory and to the extrinsics."""
    find_movers: bool = True
    """Find the moving objects that have no box in the sweeps, and make them actors."""
    thin_standing: bool = True
    """Give a capture of a standing vehicle a fifth of the steps of any other."""
    keep_in_boxes: bool = True
    """Keep each actor's Gaussians within its box, and a margin for its shadow."""
    far_rates: bool = True
    """Raise the learning rate of a static Gaussian's mean with its distance from the path."""
    sweep_share: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The least share of the steps that sweeps get, however many cameras there are."""
    side_sweeps: Share = 0.3
    """The share of the steps on a sweep that see its returns from up to 3.5 m beside the path."""
    cache_gigabytes: Amount | None = None
    """Memory for decoded images and sweeps, on the training device. What does not fit is decoded just before use. By
    default, half of what is free once room is left for the scene at its cap and for a step."""

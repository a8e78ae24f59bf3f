"""How a scene is trained. The defaults are the paper's. Points in a schedule are shares of the whole run."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class SeedingConfig:
    """Where the Gaussians start."""

    lidar_points: int = 2_000_000
    """At most this many lidar returns seed the static world."""
    range_preference: float = 0.0
    """A return's chance of being among them goes with this power of its range. Near surfaces are hit many times."""
    view_preference: float = 1.0
    """How many times greater that chance is for a return that a camera sees."""
    stereo_points: int = 0
    """At most this many points are placed by matching images, at pixels that no lidar reaches."""
    near_points: int = 300_000
    """Random points within the lidar's reach of the path."""
    far_points: int = 300_000
    """Random points beyond it, uniform in inverse distance out to 10 km."""
    carve: bool = False
    """Seed nothing where the vehicle drove, and guess nothing where a ray passed or an image shows the sky."""
    actor_points: int = 500
    """Random points in each actor's box."""
    actor_share: float = 0.25
    """At most this share of the Gaussian cap is seeded from the actors' lidar returns."""
    mirror_actors: bool = True
    """Seed a rigid actor's unseen side from its seen one."""
    scale: float = 0.2
    """A Gaussian's first size, as a share of the distance to its three nearest neighbours."""
    follow_surfaces: bool = False
    """Start as discs in the plane of their neighbours, and not as balls."""
    random_colours: bool = True
    """Colour at random the seeds that no image shows, and the random ones. Otherwise they are plain."""
    informed_features: bool = False
    """Start the features from the returns' intensities, and not at random."""
    opacity: float = 0.5
    """A Gaussian's first opacity."""


@dataclass
class LossConfig:
    """The weight of each term."""

    l1: float = 0.8
    """Mean absolute error of an image."""
    ssim: float = 0.2
    """1 − SSIM of an image."""
    range: float = 0.1
    """Absolute error of the expected range, per metre."""
    agreement: float = 0.0
    """Negative logarithm of the share of a ray that ends near its measured range."""
    intensity: float = 1.0
    """Squared error of the intensity."""
    line_of_sight: float = 0.1
    """Opacity in front of a measured return."""
    ray_drop: float = 0.1
    """Binary cross-entropy of dropping a ray."""
    opacity: float = 0.005
    """Mean opacity, under MCMC."""
    scale: float = 0.001
    """Mean scale, per metre, under MCMC."""
    linear_velocity: float = 1e-6
    """Mean size of the captures' corrections to linear velocity."""
    angular_velocity: float = 1e-5
    """Mean size of the captures' corrections to angular velocity."""
    shift: float = 1e-2
    """Mean size of the corrections to the sensors' positions."""
    turn: float = 1e-3
    """Mean size of the corrections to the sensors' orientations."""
    sky: float = 0.0
    """Opacity in front of the open sky, if the scene has a sky map."""
    glare: float = 0.05
    """Mean brightness of the veil of glare, so that it holds only what the scene cannot."""
    normals: float = 0.0
    """How far the Gaussians on flat ground and walls extend along the lidar's normals, as a share of their size."""
    planes: float = 0.0
    """Those Gaussians' distance from the lidar's planes, per metre."""
    deformation: float = 0.3
    """Mean square of the deformations, and of their changes in space and time, per m²."""
    clipped_pixels: bool = False
    """Also correct the pixels that are rendered beyond white or black. Otherwise nothing pulls them back."""
    clear_margin: float = 0.8
    """Metres before a return at which the line of sight ends."""
    kept_rays: float = 0.95
    """The share of returns, those with the least range error, that the range, intensity and sight terms count."""


@dataclass
class DensificationConfig:
    """How Gaussians are added and moved."""

    strategy: Literal["mcmc", "adaptive"] = "mcmc"
    """MCMC, or the original clone, split and prune (the paper's "no MCMC")."""
    max_gaussians: int = 5_000_000
    """The cap. Seeding keeps within it too."""
    start: float = 1 / 60
    """When the first round comes."""
    stop: float = 0.5
    """When the last one does."""
    rounds: int = 145
    """How many rounds there are. A short run has fewer: they stay an epoch or 100 steps apart."""
    noise: float = 5e5
    """MCMC's noise on nearly transparent Gaussians, as a multiple of the learning rate of the means."""


@dataclass
class Rate:
    """A learning rate that rises along a quarter sine, then falls geometrically."""

    peak: float
    """The rate after the warm-up; 0 leaves the values as they are."""
    decay: float = 1.0
    """The last rate as a share of the peak."""
    warm_up: float = 0.0
    """When the peak is reached."""
    settled: float = 1.0
    """When the last rate is reached."""


@dataclass
class RatesConfig:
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
    glare: Rate = field(default_factory=lambda: Rate(0.02, decay=0.1))
    sky: Rate = field(default_factory=lambda: Rate(5e-3, decay=0.2))


@dataclass
class TrainingConfig:
    """Everything about training that is not part of the scene."""

    seeding: SeedingConfig = field(default_factory=SeedingConfig)
    losses: LossConfig = field(default_factory=LossConfig)
    densification: DensificationConfig = field(default_factory=DensificationConfig)
    rates: RatesConfig = field(default_factory=RatesConfig)
    quarter_size_until: float = 0.1
    """Until then, images are a quarter as wide."""
    half_size_until: float = 0.2
    """Until then, they are half as wide."""
    optimize_velocities: bool = True
    """Learn corrections to the sensors' and the actors' velocities, and to the cameras' clocks."""
    optimize_capture_poses: bool = False
    """Learn a pose for each training capture. Held-out ones gain nothing, so this is for reconstruction."""
    correct_trajectory: bool = True
    """Register the training sweeps, then learn a smooth correction to the trajectory and to each mounting."""
    find_movers: bool = False
    """Find the moving objects that have no box in the sweeps, and make them actors."""
    keep_in_boxes: bool = False
    """Keep each actor's Gaussians within its box, and a margin for its shadow."""
    cache_gigabytes: float = 4.0
    """Memory for decoded images and sweeps, on the training device. What does not fit is decoded just before use."""

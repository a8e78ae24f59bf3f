# Each change alone, on validation frames. Link benchmarks/data as for real-drives.yaml, then:
#   splatad batch benchmarks/ablations.yaml --cpus 1
version: 1
method: splatad-small
train: --max-num-iterations 1000 --steps-per-eval-image 0 --pipeline.datamanager.validation True
evaluate: --no-reconstruction
logs:
  - name: KITTI
    data: data/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync
    train: --pipeline.datamanager.last-frame 23
  - {name: Lyft, data: data/lyft/drive.json}
  - {name: aiMotive, data: data/aimotive/drive.json}
variants:
  - name: Full
  - name: The paper's recipe
    train: --pipeline.model.recipe paper
  - name: No camera rolling shutter
    train: --pipeline.model.scene.camera-rolling-shutter False
  - name: MLP in place of the CNN
    train: --pipeline.model.scene.camera-decoder mlp
  - name: No antialiasing
    train: --pipeline.model.scene.antialiasing False
  - name: No sensor embeddings
    train: --pipeline.model.scene.sensor-embeddings False
  - name: No velocity optimisation
    train: --pipeline.model.training.optimize-velocities False
  - name: No lidar rolling shutter
    train: --pipeline.model.scene.lidar-rolling-shutter False
  - name: No MCMC
    train: --pipeline.model.training.densification.strategy adaptive
  - name: Expected range in place of median
    train: --pipeline.model.scene.lidar-range expected
  - name: No deformation
    train: --pipeline.model.scene.deformation False
  - name: No exposure drift
    train: --pipeline.model.scene.exposure-drift False
  - name: No glare
    train: --pipeline.model.scene.glare False
  - name: No term for clipped pixels
    train: --pipeline.model.training.losses.clipped-pixels False
  - name: Random features
    train: --pipeline.model.training.seeding.informed-features False
  - name: Round seeds in place of discs
    train: --pipeline.model.training.seeding.follow-surfaces False
  - name: No stereo seeds
    train: --pipeline.model.training.seeding.stereo-points 0
  - name: No sky map
    train: --pipeline.model.scene.sky-map False
  - name: No carving
    train: --pipeline.model.training.seeding.carve False
  - name: The paper's lidar losses
    train: >-
      --pipeline.model.training.losses.agreement 0
      --pipeline.model.training.losses.range 0.1
      --pipeline.model.training.losses.line-of-sight 0.1
      --pipeline.model.training.losses.kept-rays 0.95
  - name: No lidar opacity
    train: --pipeline.model.scene.lidar-opacity False
  - name: No flat field
    train: --pipeline.model.scene.flat-field False
  - name: No road surface
    train: --pipeline.model.training.seeding.ground-points 0 --pipeline.model.training.seeding.lidar-points 190000
  - name: Actors' Gaussians not kept in their boxes
    train: --pipeline.model.training.keep-in-boxes False
  - name: With the plane losses
    train: >-
      --pipeline.model.training.losses.normals 0.1
      --pipeline.model.training.losses.planes 0.5

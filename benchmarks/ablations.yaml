# The ablations of docs/results.md: splatad batch benchmarks/ablations.yaml --cpus 1
version: 1
method: splatad-small
train: --max-num-iterations 500 --steps-per-eval-image 0
evaluate: --no-reconstruction
logs:
  - {name: built-in, parser: demo-data}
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
  - name: Balls in place of discs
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
  - name: With lidar opacity
    train: --pipeline.model.scene.lidar-opacity True
  - name: With boxes
    train: --pipeline.model.training.keep-in-boxes True
  - name: With planes
    train: >-
      --pipeline.model.training.losses.normals 0.1
      --pipeline.model.training.losses.planes 0.5

# The ablation table of docs/results.md: each change alone, on validation frames. Link benchmarks/data as for
# real-drives.yaml, then:
#   splatad batch benchmarks/ablations.yaml --cpus 1
version: 1
method: splatad-small
train: --max-num-iterations 600 --steps-per-eval-image 0 --pipeline.datamanager.validation True
evaluate: --no-reconstruction
logs:
  - name: KITTI
    data: data/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync
    train: --pipeline.datamanager.last-frame 23
  - {name: Lyft, data: data/lyft/drive.json}
  - {name: aiMotive, data: data/aimotive/drive.json}
variants:
  - name: Full
  - name: No stereo seeds
    train: --pipeline.model.training.seeding.stereo-points 0
  - name: No sky map
    train: --pipeline.model.scene.sky-map False
  - name: No road surface
    train: --pipeline.model.training.seeding.ground-points 0 --pipeline.model.training.seeding.lidar-points 170000
  - name: No exposure drift, glare or flat field
    train: >-
      --pipeline.model.scene.exposure-drift False
      --pipeline.model.scene.glare False
      --pipeline.model.scene.flat-field False
  - name: No lidar opacity
    train: --pipeline.model.scene.lidar-opacity False
  - name: No far rates
    train: --pipeline.model.training.far-rates False
  - name: L1 in place of the root mean square
    train: --pipeline.model.training.losses.rms-share 0
  - name: No side sweeps
    train: --pipeline.model.training.side-sweeps 0
  - name: Actors not kept in their boxes
    train: --pipeline.model.training.keep-in-boxes False
  - name: With the plane losses
    train: --pipeline.model.training.losses.normals 0.1 --pipeline.model.training.losses.planes 0.5

version: 1
method: splatad-small
seeds: [42]
train: >-
  --max-num-iterations 30
  --pipeline.model.training.densification.max-gaussians 300 --pipeline.model.training.seeding.far-points 100
  --pipeline.model.scene.camera-decoder-width 4 --pipeline.model.scene.lidar-decoder-width 4
evaluate: --no-reconstruction
render: --scenario shifted.yaml --end 0 --no-video --no-depth
logs:
  - name: built-in
    parser: demo-data --frames 4 --width 48 --height 28 --cameras 1 --beams 4 --columns 90
variants:
  - name: Full

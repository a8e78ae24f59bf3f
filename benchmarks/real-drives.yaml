# The real drives of docs/results.md. Link benchmarks/data to the folder that holds them, then:
#   splatad batch benchmarks/real-drives.yaml --cpus 1
# Choose settings by the variant on validation frames, and never by the held-out ones.
version: 1
method: splatad-small
train: --steps-per-eval-image 0
evaluate: --no-reconstruction
logs:
  - name: KITTI
    data: data/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync
    train: --pipeline.datamanager.last-frame 23
  - {name: Lyft, data: data/lyft/drive.json}
  - {name: aiMotive, data: data/aimotive/drive.json}
  - name: KITTI with one camera and half the rings
    data: data/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync
    train: >-
      --pipeline.datamanager.sensors image_02 velodyne
      --pipeline.datamanager.last-frame 23 --pipeline.datamanager.hold-out-rings True
    evaluate: --left-out
  - {name: The harsh built-in drive, parser: demo-data --harsh True}
variants:
  - name: Ours
  - name: The paper's recipe
    train: --pipeline.model.recipe paper
  - name: Ours, on validation frames
    train: --pipeline.datamanager.validation True

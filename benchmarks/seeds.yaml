# How much a score varies with the seed, on the built-in drive: splatad batch benchmarks/seeds.yaml --cpus 1
version: 1
method: splatad-small
seeds: [0, 1, 2]
train: --max-num-iterations 500 --steps-per-eval-image 0
evaluate: --no-reconstruction
logs:
  - {name: built-in, parser: demo-data}
variants:
  - name: Full
  - name: The paper's recipe
    train: --pipeline.model.recipe paper

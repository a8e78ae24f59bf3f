version: 3
terrain:
  file: terrain-1.safetensors
  position: [-10.0, 0.0]
  height: 0.0
  refine: false
  wind: [0.0, 0.0]

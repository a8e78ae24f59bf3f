version: 2
start: 0.1
end: 0.3
ego:
  shift:
  - {time: 0.0}
  - {time: 0.3, left: 2.0}
actors:
- {id: overtaking-0, remove: true}
- shift:
  - {yaw_deg: 30.0}
  id: turning
  delay: 0.5
- {id: second, copy_of: oncoming-0, speed: 1.5}
- poses:
  - yaw_deg: 10.0
    position: [-8.0, -1.75, 0.85]
  id: stalled
  copy_of: turning
cameras:
- {name: front}
- yaw_deg: 20.0
  name: wide
  position: [1.5, 0.0, 1.4]
  width: 640
  height: 360
  fov_deg: 100.0
  rate: 30.0
lidars:
- name: roof
  position: [0.0, 0.0, 2.2]
  model: vlp-32c
lighting:
  recorded: 0.0
  ambient: [0.13, 0.14, 0.22]
  sky: [0.16, 0.17, 0.32]
  horizon: [0.95, 0.45, 0.24]
  sun:
    type: directional
    colour: [1.0, 0.5, 0.22]
    intensity: 1.2
    elevation_deg: 11.0
  headlights: all
  flatten: 0.1
  tone_mapping: filmic

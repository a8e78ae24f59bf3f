version: 2
start: 0.1
end: 0.3
ego:
  shift:                                # a lane change
    - {time: 0.0, left: 0}
    - {time: 0.3, left: 2}
actors:
  - {id: overtaking-0, remove: true}
  - {id: turning, shift: {yaw_deg: 30}, delay: 0.5}
  - {id: second, copy_of: oncoming-0, speed: 1.5}
  - id: stalled
    copy_of: turning
    poses: {position: [-8, -1.75, 0.85], yaw_deg: 10}
cameras:
  - front
  - {name: wide, position: [1.5, 0, 1.4], yaw_deg: 20, width: 640, height: 360, fov_deg: 100, rate: 30}
lidars:
  - {name: roof, model: vlp-32c, position: [0, 0, 2.2]}
lighting: dusk

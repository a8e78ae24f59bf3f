version: 4
ego:
  speed_kph: 36.0
  vehicle: {length: 4.7, front: 3.7}
actors:
- id: near
  copy_of_best: car
  cut_in: {time: 0.2, gap: 6.0, relative_speed_mps: -2.0, side: left, lateral_speed_mps: 2.0}
- id: far
  copy_of: overtaking-0
  lead: {time: 0.2, headway: 2.0, deceleration: 6.0, final_speed_kph: 10.0}
- id: over
  copy_of: overtaking-0
  cross: {speed_mps: 2.0, time: 0.2, ttc: 1.2, side: right, overlap_percent: 40.0}

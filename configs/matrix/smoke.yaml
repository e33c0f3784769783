# @package _global_
# Shows in seconds that everything runs. Its numbers mean nothing.
defaults:
  - quick
  - override /train: wgan_short
  - _self_

seeds: [0]
max_seeds: null
lam: [0.001, 0.01]
data: {per_class: 20}
model: {width: 16, latents: 8}
train: {steps: 10, batch: 40, burst_first: 0}
eval: {samples: 60, points: 2, mse: {images: 10, starts: 1, steps: 5}}

# @package _global_
# The theorem, every line of Figures 1–3, and the GM-GAN, on scikit-learn's digits. Needs no network.
defaults:
  - override /data: digits
  - override /train: fast
  - _self_

max_seeds: 5
lam: [0.001, 0.01, 1]  # the paper's two values, and one that ties the members firmly
data: {holdout: 0.3}
model: {width: 32}
train:
  steps: 2000
  batch: 40
  precision: tf32  # at 16 px bfloat16 saves nothing, and it would pass to any recipe that is chosen later
eval:
  samples: 500  # no more than are held out, so that the held-out row compares directly
  points: 6
claims:
  - ...
  # One continuous generator must draw between the classes. One that is told the class need not.
  - equivalent_ensemble beats wgan on between
  - cwgan beats wgan on between
  - gmgan beats wgan on between

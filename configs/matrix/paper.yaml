# @package _global_
# The paper's experiment, with both readings of λ. Needs a GPU.
defaults:
  - override /data: cifar10
  - override /train: wgan
  - _self_

data: {size: 64}
model: {width: 64, latents: 100}
train: {epochs: 1000, batch: 64, split_batch: false, precision: auto}
reading: [mean, sum]
variant:
  # Width 15 would fit the budget too, but 14 gives the paper's 3,120,040 parameters.
  equivalent_ensemble: {width: 14}
  regularized_ensemble: {width: 14}
eval:
  extractor: inception
  samples: 50000
  curve_samples: 10000
  points: 10
  mse: {images: 1280, starts: 3, steps: 200}

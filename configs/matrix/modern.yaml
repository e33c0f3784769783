# @package _global_
# Does the equivalent ensemble still win under today's training? Needs a GPU unless scaled down.
defaults:
  - override /data: cifar10
  - override /train: hinge_sn
  - _self_

data: {size: 32}
variants: [wgan, equivalent_ensemble, projection_cgan, random_ensemble]
model: {backbone: resnet, width: 128, latents: 64}
train: {lr: 2e-4, average: 0.999, steps: 50000, batch: 320}
eval:
  extractor: inception
  samples: 50000
  curve_samples: 10000
  mse: {images: 1280, starts: 3, steps: 200}
claims:
  - ...
  - equivalent_ensemble beats projection_cgan on fd
  - equivalent_ensemble beats random_ensemble on fd

# @package _global_
# Theorem 1, visibly: small MLPs on three discs and a horseshoe. `data=discs` gives four discs.
defaults:
  - override /data: shapes
  - override /train: fast
  - _self_

model: {backbone: mlp, width: 64, latents: 2}
train: {steps: 6000, batch: 256}
eval:
  truncate: [wgan]
  keep: [0.98, 0.95, 0.9, 0.7]
  mse: {starts: 16}  # a single generator's latent plane has a basin for each component
claims:
  - ...
  - equivalent_ensemble beats wgan on off_support

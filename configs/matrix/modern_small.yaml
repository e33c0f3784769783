# @package _global_
# The question of `modern` at the scale of `cifar_small`.
defaults:
  - cifar_small
  - override /train: hinge_sn
  - _self_

variants: [wgan, equivalent_ensemble, projection_cgan, random_ensemble]
train: {lr: 1e-3}  # the recipe's own, in place of cifar_small's
eval: {truncate: []}
claims:
  - ...
  - equivalent_ensemble beats projection_cgan on fd
  - equivalent_ensemble beats random_ensemble on fd

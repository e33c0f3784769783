# @package _global_
# CIFAR-10 at 16 px, small enough for a CPU.
defaults:
  - override /data: cifar10
  - override /train: wgan_short
  - _self_

train: {lr: 3e-4, steps: 1600}
eval: {points: 4, truncate: [wgan], keep: [0.9, 0.7]}

# What the time-to-quality benchmark trains. It extends no shipped matrix, so that a change to one cannot move it.
defaults:
  - override /data: cifar10
  - override /train: hinge_sn
  - _self_

data: {size: 32}
model: {width: 32, latents: 32}
train: {steps: 1000}
claims: []

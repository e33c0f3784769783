# @package _global_
# Does bfloat16 give the FD of float32 under the paper's weight clipping too? Needs a GPU.
defaults:
  - bfloat16
  - override /train: wgan_short
  - _self_

seeds: [0, 1, 2, 3, 4, 5, 6, 7]
max_seeds: 13
model: {width: 64}
train: {lr: 3e-4, batch: 80, steps: 4000}
eval: {samples: 2000}
variants: [wgan, wgan_bf16, equivalent_ensemble, ensemble_bf16]
variant:
  ensemble_bf16: {builder: equivalent_ensemble}
claims:
  - wgan_bf16 matches wgan on fd within 10%
  - ensemble_bf16 matches equivalent_ensemble on fd within 10%

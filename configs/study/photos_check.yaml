# Tries to overturn the finding on photographs with a larger batch, which was not tuned: at 40, each member learns from
# four images a step. The width is the one where the two models were closest in tuning, and the settings are its winners.
extends: photos.yaml
sweep: null
model: {width: 64}
train: {batch: 100}
tune: null
variant:
  projection_cgan: {latents: 32, train: {lr: 1e-3}}
  shared_critic_ensemble: {latents: 32, train: {lr: 2e-3}}
seeds: [5400, 5401, 5402, 5403]

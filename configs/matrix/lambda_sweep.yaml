# @package _global_
# From the free ensemble to the fully tied one, under the proximal solver, for both readings of λ.
defaults:
  - quick
  - override /train: wgan_short  # the paper's loss, on whose scale these values of λ lie
  - override /variant: null
  - _self_

max_seeds: null
selection_seeds: [100, 101]
variants: [wgan, equivalent_ensemble, regularized_ensemble]
solver: proximal
variant:
  regularized_ensemble:
    - {reading: mean, solver: "${solver}", lam: [0, 0.001, 0.01, 0.1, 10]}
    - {reading: sum, solver: "${solver}", lam: [1e-6, 1e-5, 1e-4, 1e-2]}
train: {steps: 600, batch: 80}
eval: {points: 2}
claims:  # the paper's, without quick's on `between`, and two on the best λ
  - full_ensemble beats equivalent_ensemble on fd
  - equivalent_ensemble beats wgan on fd
  - regularized_ensemble(lam=0.001, reading=mean) beats equivalent_ensemble on fd
  - regularized_ensemble(lam=0.001, reading=mean) beats regularized_ensemble(lam=0.01, reading=mean) on fd
  - cwgan matches wgan on fd within 10%
  - regularized_ensemble(lam=0.001, reading=mean) beats wgan on fd
  - regularized_ensemble(lam=0.001, reading=mean) beats cwgan on fd
  - regularized_ensemble(lam=best, reading=mean) beats regularized_ensemble(lam=0) on fd
  - regularized_ensemble(lam=best, reading=sum) beats regularized_ensemble(lam=0) on fd

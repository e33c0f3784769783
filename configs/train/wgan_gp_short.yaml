# For runs of a few thousand steps: one critic update a step, at a higher rate.
defaults: [wgan_gp, _self_]

lr: 3e-3
critic_steps: 1

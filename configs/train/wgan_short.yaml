# For runs of a few thousand steps: a higher rate, and shorter bursts at the start only.
defaults: [wgan, _self_]

lr: 5e-4
burst: 20
burst_every: null

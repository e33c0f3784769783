# The default run, trained for longer, with each model tuned on the same nine settings.
extends: quick
train: {steps: 3000}
tune: {train.lr: [1e-3, 2e-3, 4e-3], train.gamma: [0.02, 0.1, 0.5]}
selection_seeds: [5500]
seeds: [5400, 5401, 5402, 5403, 5404]
max_seeds: 8

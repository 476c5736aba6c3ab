# @package _global_
# Yu and Deng, the end of Section 3.2: WA-USA from the weights of a restricted Boltzmann machine.
defaults:
  - _yu_deng
  - override /data: mnist
  - override /init: rbm

scaling: none # the pixels come divided by 255
hidden: 2048
init:
  epochs: 40
  step: 0.1
  batch: 250
  sparsity: 0.05
  gain: 0.6 # at full size the units saturate, and learn slowly
epochs: 30
per_algo:
  wa_usa: {algo.alpha_growth: 0.02}

hydra:
  sweeper:
    params:
      seed: range(10)

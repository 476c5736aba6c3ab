# @package _global_
# Yu and Deng, the end of Section 3.2: WA-USA from the weights of a restricted Boltzmann machine.
defaults:
  - _yu_deng
  - override /data: mnist
  - override /init: rbm

scaling: none # the pixels come divided by 255
hidden: 2048
init:
  gain: 0.4 # at full size the units saturate, and learn slowly
epochs: 30
per_algo:
  wa_usa: {algo.alpha_growth: 0.02}

hydra:
  sweeper:
    params:
      seed: range(10)

# @package _global_
# Yu and Deng, the end of Section 3.2: WA-USA from the weights of a restricted Boltzmann machine.
defaults:
  - _yu_deng
  - override /data: mnist
  - override /init: rbm

scaling: none # the pixels come divided by 255
hidden: 2048
epochs: 50

hydra:
  sweeper:
    params:
      seed: range(10)

# @package _global_
# Yu and Deng, Tables I and II and Figure 1.
defaults:
  - _yu_deng
  - override /data: mnist

scaling: none # the pixels come divided by 255
init:
  scale: 0.3
epochs: 50
per_algo:
  usua: {epochs: 30, patience: 30}
  usa: {epochs: 30, patience: 30}
  wa_usa: {algo.alpha_growth: 0.02}

hydra:
  sweeper:
    params:
      hidden: 64,128,256,512,1024,2048
      algo: elm,ei_elm,usua,usa,a_usa,wa_usa
      seed: range(10)

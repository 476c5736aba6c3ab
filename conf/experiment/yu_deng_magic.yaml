# @package _global_
# Yu and Deng, Figure 2.
defaults:
  - _yu_deng
  - override /data: magic

scaling: standard
init:
  scale: 1.0
epochs: 100

hydra:
  sweeper:
    params:
      hidden: 8,16,32,64,128,256,512,1024,2048
      algo: elm,ei_elm,usua,usa,a_usa,wa_usa
      seed: range(10)

# @package _global_
# Randomised networks and their peers on published splits. docs/uci.md makes the suite that this needs.
tune:
  trials: 5
threads: 1
per_algo:
  auto: {tune.trials: 0} # the default model runs its own selection, which random search would replace
  kernel_elm: {algo.max_units: 1000}

hydra:
  sweeper:
    params:
      algo: elm,kernel_elm,scn,wa_usa,auto,random_forest,svm

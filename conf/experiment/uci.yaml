# @package _global_
# Randomised networks and their peers on published splits. docs/uci.md makes the suite that this needs.
tune:
  trials: 5
threads: 1
# Only elm runs both with direct links, as an RVFL network, and without.
per_algo:
  kernel_elm: {direct: false, algo.max_units: 1000}
  scn: {direct: false}
  wa_usa: {direct: false}
  auto: {direct: auto, tune.trials: 0} # random search would replace the default's own selection

hydra:
  sweeper:
    params:
      algo: elm,kernel_elm,scn,wa_usa,auto,random_forest,svm
      direct: false,true

"""Stochastic configuration networks, and the activations that papers on RVFL networks compare."""

from slfn_randomised.activations import Hardlim, Radbas, Tribas
from slfn_randomised.scn import SCN

__all__ = ["SCN", "Hardlim", "Radbas", "Tribas"]

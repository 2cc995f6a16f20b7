"""Keeps numba from using instructions that this processor lacks."""

import os

import numba
from llvmlite import binding

# What x86-64-v3 adds to x86-64-v2, which is the least that NumPy runs on.
_V3_FEATURES = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def fall_back_without_avx2() -> None:
    """The image names x86-64-v3 as numba's target, and holds kernels for x86-64-v2 as well."""
    if numba.config.CPU_NAME == "x86-64-v3":
        features = binding.get_host_cpu_features()
        if not all(map(features.get, _V3_FEATURES)):
            os.environ["NUMBA_CPU_NAME"] = "x86-64-v2"
            numba.config.reload_config()

import math

import cupy
import numpy as np


def erf(x):
    return cupy.array(np.vectorize(math.erf, [x.dtype])(x.get()))

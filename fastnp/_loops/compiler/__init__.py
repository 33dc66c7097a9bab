"""All that touches LLVM or Numba's private parts."""

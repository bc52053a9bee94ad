"""numba kernels on numpy arrays. They check no index: ``ops`` validates first, and imports this package on first use.

numba keys its cache on a kernel's own file. After editing ``strips``, ``whole``, ``lanes`` or ``geometry``, delete
this folder's ``__pycache__``.
"""

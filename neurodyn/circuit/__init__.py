"""Netlists, nodal analysis, and circuits built from networks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["library"])

"""Compare LLM-driven optimizers under a matched budget, against one eval server."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `--help` and a stage's process start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

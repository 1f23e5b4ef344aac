"""Tables, figures and the HTML page, computed from ledgers or from CSV files of scores."""

import lazy_loader

# Load lazily, so that importing a submodule does not import pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

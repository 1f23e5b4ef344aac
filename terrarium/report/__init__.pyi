from .side_by_side import SideBySide as SideBySide
from .side_by_side import load_side_by_side as load_side_by_side
from .study import Study as Study
from .study import load as load

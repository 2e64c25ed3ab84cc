"""The style sheet, and the few tables, figures and findings that notebooks, commands and pages share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["charts", "findings", "plot", "tables"])

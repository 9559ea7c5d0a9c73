"""Where the data files lie: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

CPP_RUNTIME = _ROOT / "cpp_runtime"
TEMPLATES = _ROOT / "templates"
TOOLCHAINS = _ROOT / "toolchains"

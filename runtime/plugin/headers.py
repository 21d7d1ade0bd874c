"""Where the C headers are."""

from pathlib import Path


def get_include() -> str:
    """The directory to put on a C compiler's include path, for `#include <runtime/loops.h>`."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "include"
    # In a checkout, and so in an editable install, the headers lie beside the package.
    return str(installed if (installed / "runtime").is_dir() else package.parent / "include")

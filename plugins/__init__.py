"""The built-in ops, one module per family, written as an outsider's would be.

Rules name other ops through `rt`, which is complete by the time a rule runs.
"""

import runtime  # noqa: F401  (it imports the families, in an order that works)

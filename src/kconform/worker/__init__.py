"""The only code that imports TensorFlow, a converter or a runtime. It runs in its own process.

It needs nothing but Python 3.10, NumPy 1.23 and the toolchain under test.
"""

import os

# Both read these at import. Every route's module is below this package, so this comes first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import os

import tiny

assert os.environ["MODE"] != "b", f"wrong sum in {tiny.version}"

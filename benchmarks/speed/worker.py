"""Runs one job, and prints its cells as a line of JSON. Its arguments: `module.function`, a JSON object."""

import json
import sys
from importlib import import_module

if __name__ == "__main__":
    module, _, function = sys.argv[1].rpartition(".")
    job = getattr(import_module(f"{__package__}.{module}"), function)
    print("\n" + json.dumps(job(**json.loads(sys.argv[2]))))

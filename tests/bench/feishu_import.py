"""What loading the Feishu platform and the parts of the SDK that it uses costs a fresh process."""

import subprocess
import sys

SCRIPT = """
import resource, time
{first}
from channels.feishu import platform, sdk
sdk.lark("core.token"), sdk.lark("ws.pb.pbbp2_pb2")
print(round(time.process_time(), 2), "s", resource.getrusage(0).ru_maxrss >> 10, "MiB")
"""

if __name__ == "__main__":
    for first in ("import lark_oapi", "# deferred") * 3:
        figures = subprocess.check_output([sys.executable, "-c", SCRIPT.format(first=first)])
        print(f"{first:20}{figures.decode().strip()}")

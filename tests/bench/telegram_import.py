"""What loading the Telegram platform and building the calls of a turn cost, in fresh processes."""

import subprocess
import sys

SCRIPT = """
import resource, time
{first}
from channels.telegram.platform import methods
methods.GetUpdates(), methods.SendMessage(chat_id=1, text="a")
methods.SendMessageDraft(chat_id=1, draft_id=1), methods.EditMessageText(text="a")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{{time.process_time():.2f}} s of CPU, {{peak / 1024:.0f}} MiB")
"""

if __name__ == "__main__":
    for name, first in [("plain", "import aiogram"), ("deferred", "")] * 3:
        command = [sys.executable, "-c", SCRIPT.format(first=first)]
        print(name, subprocess.check_output(command, text=True), end="")

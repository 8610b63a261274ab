"""Runs a command until a byte comes on stdin, or stdin closes.

The system closes it however the parent ends, so not even a kill leaves a server behind with the ledger's lock.
"""

import os
import subprocess
import sys
import threading

# The server first stores the replies that are on their way. Killing it loses nothing that it has accepted.
GRACE_SECONDS = 30


def stop_when_told(server: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.terminate()
    try:
        server.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()


if __name__ == "__main__":
    server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=stop_when_told, args=[server], daemon=True).start()
    code = server.wait()
    sys.exit(code if code >= 0 else 128 - code)

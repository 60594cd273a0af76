"""Run a program only for as long as our stdin stays open, so that it stops with our parent however that ends.

Usage: tether.py STOP_SIGNAL GRACE_SECONDS UID PROGRAM [ARGUMENT ...], as the leader of a process group.
"""

import os
import signal
import subprocess
import sys
import threading


def main(stop_signal: str, grace: str, uid: str, *command: str) -> None:
    if int(uid) == os.geteuid():
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    else:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, user=int(uid), group=int(uid), extra_groups=[])

    def stop_when_let_go() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGCONT)  # A drill may have frozen it.
        child.send_signal(int(stop_signal))
        threading.Timer(float(grace), child.kill).start()

    threading.Thread(target=stop_when_let_go, daemon=True).start()
    print(f"exit status {child.wait()}", flush=True)
    os.killpg(0, signal.SIGKILL)  # Whatever it left behind, and this process.


if __name__ == "__main__":
    main(*sys.argv[1:])

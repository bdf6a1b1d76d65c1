"""Types into an interactive bash on a terminal, and prints what became of each job.

The arguments are the words to put before a program. A step whose text never appears ends the script with an error.
"""

import os
import pty
import re
import select
import shlex
import signal
import sys

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
PROMPT = r"<(\d+)>"
PATIENCE_SECONDS = 60

shell, terminal = pty.fork()
if shell == 0:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe("bash", ["bash", "--norc", "--noediting", "-ib"], {**os.environ, "PS1": "<$?>", "HISTFILE": ""})
unread = ""


def expect(typed: str, pattern: str) -> re.Match[str]:
    global unread
    os.write(terminal, typed.encode())
    while not (found := re.search(pattern, unread)):
        if not select.select([terminal], [], [], PATIENCE_SECONDS)[0]:
            sys.exit(f"after {typed!r}, no {pattern!r} in {unread!r}")
        unread += os.read(terminal, 4096).decode(errors="replace")
    unread = unread[found.end() :]
    return found


def status(name: str, typed: str) -> None:
    print(name, expect(typed, PROMPT)[1])


launcher = shlex.join(sys.argv[1:])
expect("", PROMPT)

expect(f"{launcher} ./app copy\n", "copying")
status("Ctrl-Z", CTRL_Z)
expect("fg\n", "app copy")
expect("one\n", "copied one")
status("Ctrl-Z again", CTRL_Z)
expect("bg\n", "Stopped")
expect("echo $((6 * 7))\n", "42")
expect("fg\n", r"(?s)fg.*app copy")
expect("two\n", "copied two")
status("Ctrl-C", CTRL_C)

expect(f"for _ in 1 2; do {launcher} ./app copy; done\n", "copying")
status("Ctrl-C in a loop", CTRL_C)
expect(f"bash -c 'for _ in 1 2; do \"$@\" ./app copy; done' bash {launcher}\n", "copying")
status("Ctrl-C in a script's loop", CTRL_C)

status("stops itself", f"{launcher} ./app raise {signal.SIGSTOP.value}\n")
status("fg", "fg\n")

expect(f"{launcher} sh -c 'trap \"echo caught\" INT; ./app copy; ./app copy'\n", "copying")
expect(CTRL_C, r"(?s)caught.*copying")
expect("three\n", "copied three")
status("Ctrl-C that is handled", CTRL_D)

os.write(terminal, b"exit\n")
os.waitpid(shell, 0)

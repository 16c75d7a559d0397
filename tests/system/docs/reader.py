"""Somebody at the root of a clone, who types a page's `sh` blocks in order and saves its files.

Every command must exit with 0. A server that is started without `&` keeps its terminal, so it
must end its block, and the reader goes on in a new one.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import Cluster, eventually
from tests.system.docs.manual import REPOSITORY, blocks_in

SERVER = re.compile(r"(?:\w+=\S+ )*rota (up|scheduler|queue-watcher|node-manager)\b")


def commands_in(script):
    lines = script.replace("\\\n", "").splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s+)# .*", "", line))]


def keeps_its_terminal(command):
    return SERVER.match(command) and not command.endswith("&")


class Reader(Cluster):
    """The cluster is that of the default folder, in a home of the reader's own."""

    def __init__(self, home):
        super().__init__(home / ".local/state/rota")
        self.clone = home / "clone"
        leavings = shutil.ignore_patterns(".*", "out", "*.db*", "*.txt", "*.html")
        shutil.copytree(REPOSITORY / "examples", self.clone / "examples", ignore=leavings)
        del self.env["ROTA_DIR"]
        self.env.pop("XDG_STATE_HOME", None)
        self.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env |= {"HOME": str(home), "ROTA_NODE_CONTAINERS": "none", "no_proxy": "*"}
        self._home = home
        self._printed = []
        self._shell = None

    def follow(self, page, replacing=None):
        """`replacing` gives this machine's words for the page's hosts, paths and people."""
        text = page.read_text()
        for theirs, ours in (replacing or {}).items():
            word = rf"(?<!\w){re.escape(theirs)}(?!\w)"
            assert re.search(word, text), f"{page.name} no longer says {theirs}"
            text = re.sub(word, str(ours), text)
        for block in blocks_in(text):
            if block.file_name:
                Path(self.type("pwd").strip(), block.file_name).write_text(block.text)
            elif block.language == "sh" and not block.why_not_run:
                self.paste(block.text)

    def paste(self, script):
        commands = commands_in(script)
        stuck = [command for command in commands[:-1] if keeps_its_terminal(command)]
        assert not stuck, f"what follows {stuck[0]} would never run"
        for command in commands:
            self.type(command)

    def type(self, command):
        """What it printed, on both streams."""
        shell = self._shell = self._shell or self._open_terminal()
        screen = self._home / f"screen-{len(self._printed)}"
        screen.touch()
        self._printed.append((command, screen))
        typed = f"{{ {command}\n}} </dev/null &>>{shlex.quote(str(screen))}; echo $?"
        if not keeps_its_terminal(command):
            print(typed, file=shell.stdin, flush=True)
            status = shell.stdout.readline().strip()
            assert status == "0", f"{command}: exit status {status}\n{screen.read_text()}"
            return screen.read_text()
        print(f"{typed}; exit", file=shell.stdin, flush=True)
        self._shell = None
        if SERVER.match(command)[1] == "up":
            eventually(lambda: "rota: ready" in screen.read_text() or shell.poll() is not None)
            assert shell.poll() is None, f"{command}: it ended\n{screen.read_text()}"
        return screen.read_text()

    def saw(self, words):
        """What the last command with these words has printed so far."""
        screens = [screen for command, screen in self._printed if words in command]
        assert screens, f"no command has the words {words}"
        return screens[-1].read_text()

    def _open_terminal(self):
        shell = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            cwd=self.clone,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._started.append(shell)
        return shell

    def close(self):
        super().close()
        for shell in self._started:
            if shell.stdin:
                shell.stdin.close()
        for command, screen in self._printed:  # pytest shows this if the test fails
            print(f"$ {command}\n{screen.read_text()[-3000:]}", end="")

import subprocess
import sys


def scout_guard(*arguments, stdin=b"", **options):
    """Runs the real command, and returns its status, output and errors."""
    command = [sys.executable, "-m", "scout_guard.cli", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()

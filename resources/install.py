"""Set napari-tsor up in a virtual environment inside this folder, then run the demo or the tests.

Only the standard library is used, since nothing else is installed yet.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# What Qt and OpenGL need on Debian and Ubuntu. Windows and macOS have it all.
WINDOW_PACKAGES = [
    "fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri",
    "libglib2.0-0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1",
    "libxcb-randr0", "libxcb-render-util0", "libxcb-shape0", "libxcb-xfixes0", "libxcb-xinerama0",
    "libxkbcommon-x11-0",
]  # fmt: skip


def run(*command):
    print("+", *command, flush=True)
    if status := subprocess.run(list(map(str, command)), cwd=ROOT).returncode:
        sys.exit(status)


def install_system_packages(packages):
    if not shutil.which("apt-get"):
        return
    if sys.base_prefix == "/usr":  # Debian's own Python comes without its venv module
        packages = [*packages, "python{}.{}-venv".format(*sys.version_info)]
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    present = {
        name.rstrip(",") for line in lines if line.startswith("installed") for name in line.split()
    }
    if missing := [package for package in packages if package not in present]:
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        if os.geteuid() != 0:
            apt.insert(0, "sudo")
        run(*apt, "update", "-qq")
        run(*apt, "install", "-y", "-qq", "--no-install-recommends", *missing)


def install_project(environment, extras):
    programs = environment / ("Scripts" if sys.platform == "win32" else "bin")
    wanted = hashlib.sha256((ROOT / "setup.cfg").read_bytes() + extras.encode()).hexdigest()[:16]
    stamp = environment / f"installed-{wanted}"
    if not stamp.exists():
        run(sys.executable, "-m", "venv", environment)
        print("Installing. The first time, this takes some minutes.", flush=True)
        # Python compiles the few modules that are used, unless it is told to keep none.
        lazily = [] if sys.dont_write_bytecode else ["--no-compile"]
        pip = (programs / "python", "-m", "pip", "install", "--quiet", *lazily)
        run(*pip, "--editable", f".[{extras}]")
        stamp.touch()
    return programs


def main():
    # Zeiss's CZI reader and the text decoder are not built for newer versions.
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(
            "napari-tsor needs Python 3.11, 3.12 or 3.13. Install one of them from python.org."
        )
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("then", choices=["demo", "test"], help="other arguments go to pytest")
    parser.add_argument("--qt", choices=["pyqt5", "pyqt6"], default="pyqt5")
    options, for_pytest = parser.parse_known_args()
    testing = options.then == "test"
    install_system_packages([*WINDOW_PACKAGES, "xauth", "xvfb"] if testing else WINDOW_PACKAGES)
    # The two Qt bindings cannot share an environment.
    environment = ROOT / (".venv" if options.qt == "pyqt5" else ".venv-pyqt6")
    programs = install_project(environment, f"{options.qt},test" if testing else options.qt)
    if not testing:
        run(programs / "tsor", "demo")
        return
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] if shutil.which("xvfb-run") else []
    run(*screen, programs / "python", "-m", "pytest", "-n2", "--dist=loadgroup", *for_pytest)


if __name__ == "__main__":
    main()

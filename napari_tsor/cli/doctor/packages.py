"""Faults that show in the list of installed packages."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata, resources

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from napari_tsor.cli.doctor.finding import Finding, pip

Installed = Mapping[str, str]
"""Each package's version, by its canonical name."""

_OURS = "napari-tsor"
_SHOWN = ("napari", "torch", "timm", "openvino", "dask", "zarr", "scikit-learn")
_BINDINGS = {"pyqt5": "PyQt5", "pyqt6": "PyQt6", "pyside2": "PySide2", "pyside6": "PySide6"}
_LAST_GOOD_PYQT5 = "5.15.11"
_FIRST_NAPARI_WITHOUT_PYQT5 = "0.10.dev0"
_OPENCV_WITH_QT = ("opencv-python", "opencv-contrib-python")


def installed() -> dict[str, str]:
    """Return the version of each installed package."""
    found: dict[str, str] = {}
    for package in metadata.distributions():
        # An interrupted installation leaves folders with no name or version.
        if package.metadata["Name"] and package.metadata["Version"]:
            found.setdefault(canonicalize_name(package.name), package.version)
    return found


def declared() -> list[str]:
    """Return the requirements that this package declares."""
    try:
        return metadata.requires(_OURS) or []
    except metadata.PackageNotFoundError:  # `plugin` reports it
        return []


def requirements(versions: Installed, wanted: Sequence[str]) -> Iterator[Finding]:
    """Yield a fault for each unmet requirement, or one line of versions if all are met."""
    unmet = False
    for need in map(Requirement, wanted):
        if need.marker and not need.marker.evaluate({"extra": ""}):
            continue
        version = versions.get(canonicalize_name(need.name))
        if version is None or not need.specifier.contains(version, prereleases=True):
            unmet = True
            detail = f"{version} is installed, but {need} is needed" if version else "missing"
            yield Finding("FAULT", need.name, detail, pip("install", str(need)))
    if not unmet:
        shown = (f"{name} {versions[name]}" for name in _SHOWN if name in versions)
        yield Finding("ok", "Packages", ", ".join(shown))


def qt(versions: Installed) -> Finding:
    """Check that exactly one Qt binding is installed, and that it suits napari."""
    present = [shown for name, shown in _BINDINGS.items() if name in versions]
    good_pair = pip("install", "napari<0.10", f"PyQt5=={_LAST_GOOD_PYQT5}")
    if not present:
        return Finding("FAULT", "Qt", "it is not installed, so no window can open", good_pair)
    if len(present) > 1:
        remedy = pip("uninstall", *present[1:])
        return Finding("FAULT", "Qt", f"{' and '.join(present)} clash; keep one", remedy)
    name, version = present[0], versions[present[0].lower()]
    if name.startswith("PySide"):
        return Finding("note", "Qt", f"{name} {version}; only PyQt5 and PyQt6 are tested")
    if name == "PyQt5" and Version(version) > Version(_LAST_GOOD_PYQT5):
        return Finding("FAULT", "Qt", f"PyQt5 {version} crashes when a slide is opened", good_pair)
    napari = versions.get("napari", "0")
    if name == "PyQt5" and Version(napari) >= Version(_FIRST_NAPARI_WITHOUT_PYQT5):
        return Finding("FAULT", "Qt", f"napari {napari} does not run on PyQt5", good_pair)
    return Finding("ok", "Qt", f"{name} {version}")


def opencv(versions: Installed) -> Finding:
    """Check that no OpenCV build brings a Qt of its own."""
    clashing = [name for name in _OPENCV_WITH_QT if name in versions]
    if clashing and sys.platform == "linux":  # the other systems' builds hold no Qt
        # Both builds own the same files, so removing one breaks the other.
        again = pip("install", "--force-reinstall", "--no-deps", "opencv-python-headless")
        detail = f"{clashing[0]} brings a Qt of its own, which can clash with napari's"
        return Finding("FAULT", "OpenCV", detail, f"{pip('uninstall', *clashing)}\n{again}")
    return Finding("ok", "OpenCV", "no build with a Qt of its own")


def plugin() -> Finding:
    """Check that napari can find the plugin."""
    is_registered = bool(metadata.entry_points(group="napari.manifest", name=_OURS))
    if is_registered and resources.files("napari_tsor").joinpath("napari.yaml").is_file():
        return Finding("ok", "Plugin", "napari lists it under Plugins > napari-tsor")
    remedy = f"In the project's folder: {pip('install', '.')}"
    return Finding("FAULT", "Plugin", "it is not installed where napari looks for it", remedy)

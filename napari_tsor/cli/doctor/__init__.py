"""What is wrong with this installation, and how to put it right.

Nothing here imports what it checks: a broken library can crash the process that loads it.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from napari_tsor.cli.doctor import machine, packages
from napari_tsor.cli.doctor.finding import Finding


def examine() -> Iterator[Finding]:
    """Run every check, and yield the findings in the order in which they are printed."""
    installed = packages.installed()
    yield machine.system()
    yield from packages.requirements(installed, packages.declared())
    yield packages.qt(installed)
    yield packages.opencv(installed)
    yield packages.plugin()
    probes = (machine.slide_readers, machine.window, machine.cpu_runtime, machine.torch_and_gpu)
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(lambda probe: probe(), probes)
    yield machine.encoder()
    yield from machine.folders()

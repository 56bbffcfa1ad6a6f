import re

from napari_tsor.cli.doctor import machine


def test_the_doctor_finds_opengl_where_a_window_opens():
    assert re.match(r"(ok|note) +Window: OpenGL \d", str(machine.window()))

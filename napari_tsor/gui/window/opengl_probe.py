"""A program that prints the OpenGL version and renderer of this computer.

`tsor doctor` runs it in a process of its own, because a broken Qt aborts.
"""

import json


def _probe() -> dict[str, object]:
    import napari  # noqa: F401
    from qtpy.QtWidgets import QApplication
    from vispy.app import Canvas
    from vispy.gloo import gl

    application = QApplication([])
    canvas = Canvas(show=False)
    canvas.native.grabFramebuffer()  # Qt makes the context only when it first draws
    canvas.set_current()
    facts = {
        "version": gl.glGetParameter(gl.GL_VERSION),
        "renderer": gl.glGetParameter(gl.GL_RENDERER),
    }
    canvas.close()
    application.quit()
    return facts


if __name__ == "__main__":
    print(json.dumps(_probe()))

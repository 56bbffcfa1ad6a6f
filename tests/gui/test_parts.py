from qtpy.compat import isalive
from qtpy.QtWidgets import QWidget

from napari_tsor.gui.plot import Plot


def test_a_panel_may_be_deleted_while_its_plot_is_drawn(viewer):
    panels, plot = [QWidget()], Plot(viewer)
    plot.setParent(panels[0])
    plot.mpl_connect("draw_event", lambda _: panels.clear())  # as the garbage collector may
    plot.draw()
    assert not isalive(plot)
    viewer.theme = "light"


def test_tabs_do_not_carry_the_plugins_name(viewer, own_home):
    for name in ("Slide navigator", "Grade biopsy", "Worklist"):
        dock, widget = viewer.window.add_plugin_dock_widget("napari-tsor", name)
        dock.show()
        assert dock.windowTitle() == name
    widget.shut_down()

"""The networks on each kind of device."""

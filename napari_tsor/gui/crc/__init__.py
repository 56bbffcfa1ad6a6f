"""The CRC risk panel."""
